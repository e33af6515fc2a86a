format: 1
name: fmod
summary: The remainder of truncating division, with the sign of x1.
inputs: [x1, x2]
dtypes: [real]
reference: fmod(x1, x2)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
points: [0.1, 7]
edge_cases:
  - {at: [-7, 2], gives: -1, dtypes: float}
  - {at: [-2, 1], gives: -0, dtypes: float}
  - {at: [1, 0], gives: nan, dtypes: float}
  - {at: [inf, 1], gives: nan, dtypes: float}
  - {at: [-1, inf], gives: -1, dtypes: float}
  - {at: [MAX, LEAST], gives: 0, dtypes: float}
  - {at: [MIN, -1], gives: 0, dtypes: signed}
  - {when: "x2 == 0", undefined: true, dtypes: integer, note: "any value or an exception, but no crash"}
