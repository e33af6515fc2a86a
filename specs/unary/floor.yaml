format: 1
name: floor
summary: The greatest integer that is not above x.
dtypes: [bool, real]
reference: floor(x)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
points: [0.5, 1.5, 2.5, 2**(PRECISION - 1) - 0.5, 2**(PRECISION - 1) + 1, 2**31, 2**63]
edge_cases:
  - {at: 0, gives: 0, dtypes: float}
  - {at: -0, gives: -0, dtypes: float}
  - {at: nan, gives: nan, dtypes: float}
  - {at: 0.5, gives: 0, dtypes: float}
  - {at: -LEAST, gives: -1, dtypes: float}
  - {at: inf, gives: inf, dtypes: float}
  - {at: -inf, gives: -inf, dtypes: float}
