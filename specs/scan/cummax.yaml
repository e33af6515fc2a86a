format: 2
name: cummax
family: scan
summary: Running maxima. A NaN stays.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: null}
  reverse: {type: bool, default: false}
  inclusive: {type: bool, default: true}
dtypes: [bool, real]
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "cummax(x, line, reverse=reverse, inclusive=inclusive)"}
bound: exact
bound_source: The result is one of the inputs.
examples:
  - {inputs: [[3, nan, 1, 5]], gives: [3, nan, nan, nan], dtypes: float}
  - {inputs: [[3, 1]], params: {inclusive: false}, gives: [-inf, 3], dtypes: float}
  - {inputs: [[3, 1]], params: {inclusive: false}, gives: [MIN, 3], dtypes: integer}
