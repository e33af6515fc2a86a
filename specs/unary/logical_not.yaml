format: 1
name: logical_not
summary: Whether x is zero.
dtypes: [all]
result: bool
reference: not x
edge_cases:
  - {at: -0, gives: true, dtypes: float}
  - {at: nan, gives: false, dtypes: float}
  - {at: LEAST, gives: false, dtypes: float}
