format: 1
name: bitwise_and
summary: x1 & x2.
inputs: [x1, x2]
dtypes: [bool, integer]
reference: x1 & x2
edge_cases:
  - {at: [MIN, -1], gives: MIN, dtypes: signed}
