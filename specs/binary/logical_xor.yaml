format: 1
name: logical_xor
summary: Whether just one operand is non-zero.
inputs: [x1, x2]
dtypes: [all]
result: bool
reference: (not x1) != (not x2)
edge_cases:
  - {at: [nan, LEAST], gives: false, dtypes: float}
  - {at: [-0, 0], gives: false, dtypes: float}
