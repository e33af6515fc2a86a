format: 1
name: subtract
summary: x1 - x2.
aliases: [sub]
inputs: [x1, x2]
dtypes: [real, complex]
notes: Integer results wrap around.
reference: x1 - x2
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [0, 0], gives: 0, dtypes: float}
  - {at: [-0, 0], gives: -0, dtypes: float}
  - {at: [1, 1], gives: 0, dtypes: float}
  - {at: [inf, inf], gives: nan, dtypes: float}
  - {at: [-MAX, MAX], gives: -inf, dtypes: float}
  - {at: [TINY, LEAST], gives: TINY - LEAST, dtypes: float}
  - {at: [MIN, 1], gives: MAX, dtypes: integer}
