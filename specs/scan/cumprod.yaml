format: 2
name: cumprod
family: scan
summary: Running products.
aliases: [cumulative_prod]
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: null}
  reverse: {type: bool, default: false}
  inclusive: {type: bool, default: true}
dtypes: [all]
result: wide
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "cumprod(x, line, reverse=reverse, inclusive=inclusive)"}
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[3, 1, 2]], params: {reverse: true, inclusive: false}, gives: [2, 2, 1], dtypes: real}
  - {inputs: [[2, 0, inf]], gives: [2, 0, nan], dtypes: float}
