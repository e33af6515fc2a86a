format: 1
name: copysign
summary: The magnitude of x1 with the sign of x2.
inputs: [x1, x2]
dtypes: [float]
reference: copysign(x1, x2)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [1, -0], gives: -1, dtypes: float}
  - {at: [-0, 1], gives: 0, dtypes: float}
  - {at: [inf, -1], gives: -inf, dtypes: float}
  - {when: isnan(x2), one_of: [x1, -x1], note: the sign of a NaN is never judged}
