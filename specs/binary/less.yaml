format: 1
name: less
summary: x1 < x2.
aliases: [lt]
inputs: [x1, x2]
dtypes: [bool, real]
result: bool
reference: x1 < x2
edge_cases:
  - {at: [-0, 0], gives: false, dtypes: float}
  - {at: [inf, inf], gives: false, dtypes: float}
  - {at: [nan, nan], gives: false, dtypes: float}
  - {at: [nan, 1], gives: false, dtypes: float}
  - {at: [1, nan], gives: false, dtypes: float}
