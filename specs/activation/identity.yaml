format: 1
name: identity
summary: x itself.
dtypes: [float]
reference: x
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: -0, gives: -0}
  - {at: nan, gives: nan}
