format: 1
name: bitwise_or
summary: x1 | x2.
inputs: [x1, x2]
dtypes: [bool, integer]
reference: x1 | x2
edge_cases:
  - {at: [MIN, -1], gives: -1, dtypes: signed}
