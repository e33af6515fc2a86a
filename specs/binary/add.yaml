format: 1
name: add
summary: x1 + x2.
inputs: [x1, x2]
dtypes: [all]
notes: Integer results wrap around. For bool this is logical or.
reference: x1 + x2
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [0, -0], gives: 0, dtypes: float}
  - {at: [-0, -0], gives: -0, dtypes: float}
  - {at: [1, -1], gives: 0, dtypes: float}
  - {at: [inf, -inf], gives: nan, dtypes: float}
  - {at: [MAX, MAX], gives: inf, dtypes: float}
  - {at: [nan, 1], gives: nan, dtypes: float}
  - {at: [LEAST, LEAST], gives: 2 * LEAST, dtypes: float}
  - {at: [MAX, 1], gives: MIN, dtypes: integer}
