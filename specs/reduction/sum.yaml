format: 2
name: sum
family: reduction
summary: The sum.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [all]
result: wide
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "sum(x, line)"}
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: 0, dtypes: all}
  - {inputs: [[inf, -inf]], gives: nan, dtypes: float}
  - {inputs: [[127, 1]], gives: 128, dtypes: int8}
  - {inputs: [[2048, 1, 1]], gives: 2050, dtypes: float16}
