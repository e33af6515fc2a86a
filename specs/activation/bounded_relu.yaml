format: 1
name: bounded_relu
summary: x limited to the range from zero to upper.
aliases: [relu6]
params:
  upper: {default: 6, tries: [1, 0.75, 20]}
dtypes: [float]
reference: minimum(maximum(x, 0), upper)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
points: [6, 0.75, 20]
edge_cases:
  - {at: nan, gives: nan}
  - {when: "true", any_sign: real}
