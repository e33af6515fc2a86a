format: 1
name: equal
summary: x1 == x2.
aliases: [eq]
inputs: [x1, x2]
dtypes: [all]
result: bool
reference: x1 == x2
edge_cases:
  - {at: [-0, 0], gives: true, dtypes: float}
  - {at: [inf, inf], gives: true, dtypes: float}
  - {at: [nan, nan], gives: false, dtypes: float}
  - {at: [nan, 1], gives: false, dtypes: float}
  - {at: [1, nan], gives: false, dtypes: float}
