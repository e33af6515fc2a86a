format: 2
name: argsort
family: ordering
summary: The positions that put each line in rising order, or in falling order.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: -1}
  descending: {type: bool, default: false}
  stable: {type: bool, default: true}
dtypes: [bool, real]
result: int64
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "argsort(x, line, descending=descending, stable=stable)"}
notes:
  - NaN of either sign sorts last, or first when descending. All NaNs are tied, and so are the two zeros.
  - A stable sort keeps ties in their order, also when descending. Otherwise any order of ties is right.
examples:
  - {inputs: [[3, 1, 2, 1]], gives: [1, 3, 2, 0], dtypes: real}
  - {inputs: [[0, 1, 0]], params: {descending: true}, gives: [1, 0, 2]}
  - {inputs: [[nan, 0, inf, -0, nan, 0]], gives: [1, 3, 5, 2, 0, 4], dtypes: float}
  - {inputs: [[inf, nan, 1, nan]], params: {descending: true}, gives: [1, 3, 0, 2], dtypes: float}
  - {inputs: [[1, MIN, MAX]], params: {descending: true}, gives: [2, 0, 1], dtypes: integer}
