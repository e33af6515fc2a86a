format: 2
name: sort
family: ordering
summary: Each line in rising order, or in falling order.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: -1}
  descending: {type: bool, default: false}
  stable: {type: bool, default: true}
dtypes: [bool, real]
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "sort(x, line, descending=descending, stable=stable)"}
bound: exact
bound_source: The result is one of the inputs.
notes:
  - NaN of either sign sorts last, or first when descending.
  - The two zeros are tied. A stable sort keeps them in their order, and in any other sort a zero may have either sign.
examples:
  - {inputs: [[3, 1, 2]], gives: [1, 2, 3], dtypes: real}
  - {inputs: [[[3, 1], [2, 4]]], params: {axis: 0, descending: true}, gives: [[3, 4], [2, 1]], dtypes: real}
  - {inputs: [[nan, inf, -1, -inf, -2]], gives: [-inf, -2, -1, inf, nan], dtypes: float}
  - {inputs: [[1, nan, inf]], params: {descending: true}, gives: [nan, inf, 1], dtypes: float}
  - {inputs: [[0, -0, 0, -0]], gives: [0, -0, 0, -0], dtypes: float}
  - {inputs: [[1, MIN, MAX]], params: {descending: true}, gives: [MAX, 1, MIN], dtypes: integer}
