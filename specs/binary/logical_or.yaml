format: 1
name: logical_or
summary: Whether either operand is non-zero.
inputs: [x1, x2]
dtypes: [all]
result: bool
reference: x1 or x2
edge_cases:
  - {at: [nan, LEAST], gives: true, dtypes: float}
  - {at: [-0, 0], gives: false, dtypes: float}
