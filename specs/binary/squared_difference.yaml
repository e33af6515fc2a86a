format: 1
name: squared_difference
summary: (x1 - x2) squared.
aliases: [squared_diff]
inputs: [x1, x2]
dtypes: [real]
notes: Integer results wrap around.
reference: (x1 - x2) * (x1 - x2)
bound: 3
bound_source: The subtraction's rounding counts twice, and the product's once.
points: [sqrt(MAX), sqrt(LEAST)]
edge_cases:
  - {at: [1, 1], gives: 0, dtypes: float}
  - {at: [inf, inf], gives: nan, dtypes: float}
  - {at: [inf, -inf], gives: inf, dtypes: float}
  - {at: [MAX, -MAX], gives: inf, dtypes: float}
