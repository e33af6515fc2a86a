format: 2
name: cumsum
family: scan
summary: Running sums.
aliases: [cumulative_sum]
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: null}
  reverse: {type: bool, default: false}
  inclusive: {type: bool, default: true}
dtypes: [all]
result: wide
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "cumsum(x, line, reverse=reverse, inclusive=inclusive)"}
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[3, 1, 2]], params: {reverse: true, inclusive: false}, gives: [3, 2, 0], dtypes: real}
  - {inputs: [[1, inf, -inf, 1]], gives: [1, inf, nan, nan], dtypes: float}
  - {inputs: [[127, 1]], gives: [127, 128], dtypes: int8}
