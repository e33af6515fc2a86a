format: 1
name: conj
summary: The complex conjugate.
aliases: [conjugate]
dtypes: [all]
reference: conj(x)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: -0, gives: -0, dtypes: float}
  - {at: "complex(1, 0)", gives: "complex(1, -0)", dtypes: complex}
