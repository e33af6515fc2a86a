format: 1
name: imag
summary: The imaginary part.
dtypes: [all]
result: real
reference: imag(x)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: nan, gives: 0, dtypes: float}
  - {at: "complex(inf, -0)", gives: -0, dtypes: complex}
