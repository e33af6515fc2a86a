format: 1
differences:
  - dtypes: [float32, complex64]
    says: kernels are compiled with -ftz=true, which flushes float32 subnormals to zero
    source: a CuPy maintainer, quoted in data-apis/array-api issue 339
    flush_to_zero: true
