format: 1
name: linear
summary: a * x + b.
params:
  a: {default: 1, tries: [0.3, -2, 1.5]}
  b: {default: 0, tries: [0.7, -3, 1]}
dtypes: [float]
reference: a * x + b
bound: 2.5
bound_source: The roundings of the parameters, the product and the sum.
error_scale: abs(a * x) + abs(b)
points: [7 / 3, 1.5, 10]
edge_cases:
  - {at: nan, gives: nan}
  - {when: "isfinite(x) and abs(a * x) > MAX * (1 - 4 * EPS)", undefined: true, note: the product overflows}
  - {when: "true", any_sign: real}
