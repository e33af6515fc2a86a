format: 1
name: erfinv
summary: The inverse of the error function.
aliases: [erf_inv]
inputs:
  - {name: x, domain: {float: [-1, 1]}}
dtypes: [float]
reference: erfinv(x)
bound: {half: 4, float: 16}
bound_source: OpenCL has no erfinv, so this is its limit for erf.
points: [1, 0.5, 1 - sqrt(EPS)]
edge_cases:
  - {at: 0, gives: 0, dtypes: float}
  - {at: -0, gives: -0, dtypes: float}
  - {at: nan, gives: nan, dtypes: float}
  - {at: 1, gives: inf, dtypes: float}
  - {at: -1, gives: -inf, dtypes: float}
  - {at: 2, gives: nan, dtypes: float}
  - {at: -2, gives: nan, dtypes: float}
  - {at: inf, gives: nan, dtypes: float}
