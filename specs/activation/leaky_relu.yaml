format: 1
name: leaky_relu
summary: x, or alpha * x where x is negative.
aliases: [LeakyRelu]
params:
  alpha: {default: 0.01, tries: [0.25, 0.2, 3, -0.5]}
dtypes: [float]
reference: alpha * x if x < 0 else x
bound: 1.5
bound_source: The roundings of alpha and of the product.
edge_cases:
  - {at: nan, gives: nan}
  - {at: inf, gives: inf}
  - {when: "x > 0", gives: x}
  - {when: "true", any_sign: real}
