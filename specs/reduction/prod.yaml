format: 2
name: prod
family: reduction
summary: The product.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [all]
result: wide
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "prod(x, line)"}
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: 1, dtypes: all}
  - {inputs: [[0, inf]], gives: nan, dtypes: float}
  - {inputs: [[64, 4]], gives: 256, dtypes: int8}
