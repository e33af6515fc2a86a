format: 1
name: signbit
summary: Whether the sign bit is set.
dtypes: [float]
result: bool
reference: signbit(x)
edge_cases:
  - {at: 0, gives: false, dtypes: float}
  - {at: -0, gives: true, dtypes: float}
  - {at: -inf, gives: true, dtypes: float}
  - {at: nan, undefined: true, note: the sign of a NaN is never judged}
