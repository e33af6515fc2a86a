format: 1
name: round
summary: The nearest integer, with ties to even; each part of a complex number.
aliases: [rint]
dtypes: [all]
reference:
  bool: x
  real: round(x)
  complex: complex(round(real(x)), round(imag(x)))
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
points: [0.5, 1.5, 2.5, 2**(PRECISION - 1) - 0.5, 2**(PRECISION - 1) + 1, 2**31, 2**63]
edge_cases:
  - {at: 0, gives: 0, dtypes: float}
  - {at: -0, gives: -0, dtypes: float}
  - {at: nan, gives: nan, dtypes: float}
  - {at: 0.5, gives: 0, dtypes: float}
  - {at: -0.5, gives: -0, dtypes: float}
  - {at: 1.5, gives: 2, dtypes: float}
  - {at: 2.5, gives: 2, dtypes: float}
  - {at: inf, gives: inf, dtypes: float}
  - {at: -inf, gives: -inf, dtypes: float}
