format: 1
name: not_equal
summary: x1 != x2.
aliases: [ne]
inputs: [x1, x2]
dtypes: [all]
result: bool
reference: x1 != x2
edge_cases:
  - {at: [-0, 0], gives: false, dtypes: float}
  - {at: [inf, inf], gives: false, dtypes: float}
  - {at: [nan, nan], gives: true, dtypes: float}
  - {at: [nan, 1], gives: true, dtypes: float}
  - {at: [1, nan], gives: true, dtypes: float}
