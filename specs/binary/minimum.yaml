format: 1
name: minimum
summary: The smaller operand, or NaN if either is.
inputs: [x1, x2]
dtypes: [bool, real]
reference: minimum(x1, x2)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [nan, 1], gives: nan, dtypes: float}
  - {at: [1, nan], gives: nan, dtypes: float}
  - {at: [inf, nan], gives: nan, dtypes: float}
  - {at: [nan, -inf], gives: nan, dtypes: float}
  - {at: [0, -0], one_of: [0, -0], dtypes: float}
  - {at: [-0, 0], one_of: [0, -0], dtypes: float}
