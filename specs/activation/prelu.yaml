format: 1
name: prelu
summary: x, or slope * x where x is negative.
inputs:
  - x
  - {name: slope, domain: [-1, 2]}
dtypes: [float]
reference: x if x >= 0 else x * slope
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [nan, 1], gives: nan}
  - {at: [2, nan], gives: 2}
  - {at: [-2, 0.25], gives: -0.5}
  - {when: "x == 0 and not isfinite(slope)", one_of: [0, -0, nan]}
  - {when: "true", any_sign: real}
