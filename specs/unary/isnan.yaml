format: 1
name: isnan
summary: Whether x, or either part of it, is NaN.
dtypes: [all]
result: bool
reference: isnan(x)
edge_cases:
  - {at: nan, gives: true, dtypes: float}
  - {at: inf, gives: false, dtypes: float}
