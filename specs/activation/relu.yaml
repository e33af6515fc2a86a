format: 1
name: relu
summary: The greater of x and zero.
dtypes: [float]
reference: maximum(x, 0)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: nan, gives: nan}
  - {at: inf, gives: inf}
  - {when: "true", any_sign: real}
