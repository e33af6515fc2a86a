format: 1
name: negative
summary: -x.
aliases: [neg]
dtypes: [real, complex]
notes: Integer results wrap around.
reference: -x
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: 0, gives: -0, dtypes: float}
  - {at: -0, gives: 0, dtypes: float}
  - {at: inf, gives: -inf, dtypes: float}
  - {at: nan, gives: nan, dtypes: float}
  - {at: MIN, gives: MIN, dtypes: signed, note: wraps around}
