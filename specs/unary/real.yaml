format: 1
name: real
summary: The real part.
dtypes: [all]
result: real
reference: real(x)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: -0, gives: -0, dtypes: float}
  - {at: "complex(1, nan)", gives: 1, dtypes: complex}
