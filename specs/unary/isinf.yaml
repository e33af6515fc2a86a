format: 1
name: isinf
summary: Whether x, or either part of it, is infinite.
dtypes: [all]
result: bool
reference: isinf(x)
edge_cases:
  - {at: nan, gives: false, dtypes: float}
  - {at: inf, gives: true, dtypes: float}
  - {at: -inf, gives: true, dtypes: float}
  - {at: MAX, gives: false, dtypes: float}
