format: 1
name: isfinite
summary: Whether x is neither infinite nor NaN.
dtypes: [all]
result: bool
reference: isfinite(x)
edge_cases:
  - {at: nan, gives: false, dtypes: float}
  - {at: -inf, gives: false, dtypes: float}
  - {at: MAX, gives: true, dtypes: float}
