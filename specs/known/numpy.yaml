# Where NumPy, SciPy or ml_dtypes break a spec. `conformance check --backend numpy --no-known` shows each one.
format: 1
known:
  - backend: numpy
    op: log
    dtypes: float32
    rules: accuracy
    inputs: ordinary
    max_ulp: 3.9
    reason: NumPy's AVX2 and AVX-512 log is up to 3.83 ULP off just below 0.79
    witness: {inputs: [[0x1.90d28ap-1]]}
    some_machines: true
  - backend: numpy
    op: log10
    dtypes: float32
    rules: accuracy
    inputs: ordinary
    max_ulp: 3.5
    reason: NumPy's AVX-512 log10 is up to 3.49 ULP off just below 0.75
    witness: {inputs: [[0x1.7ff874p-1]]}
    some_machines: true
  - backend: numpy
    op: rsqrt
    dtypes: float16
    rules: accuracy
    inputs: [ordinary, tiny, huge, subnormal]
    max_ulp: 1.4
    reason: NumPy has no rsqrt, and sqrt then reciprocal round twice in float16
    witness: {inputs: [[0x1.25p-4]]}
  - backend: numpy
    op: sigmoid
    dtypes: [bfloat16, float32, float64]
    rules: accuracy
    inputs: underflow
    reason: SciPy's expit gives zero where exp(-x) overflows, though the result is a subnormal number
    witness: {inputs: [[-log(MAX) - 0.5]]}
  - backend: numpy
    op: erfc
    dtypes: float64
    rules: accuracy
    inputs: [ordinary, underflow]
    reason: SciPy's erfc is hundreds of ULP off for large x, and gives zero for a subnormal result
    witness: {inputs: [[26.67]]}
  - backend: numpy
    op: erfinv
    dtypes: float
    rules: zero-sign
    inputs: zero
    reason: SciPy's erfinv gives 0 for -0
    witness: {inputs: [[-0]]}
    some_machines: true
  - backend: numpy
    op: logsumexp
    dtypes: float
    rules: raised
    inputs: any
    needs: empty
    reason: SciPy's logsumexp raises IndexError on some empty arrays of several axes
    witness: {inputs: [[[], []]]}
  - backend: numpy
    op: pow
    dtypes: [bfloat16, float32, float64]
    rules: [zero-sign, special-value]
    inputs: [zero, infinite]
    reason: with a scalar exponent of 0.5, NumPy takes the square root, which differs from pow at -0 and -inf
    witness: {inputs: [[1, -0, -inf], 0.5]}
  - backend: numpy
    op: astype
    dtypes: [int32, int64, uint32, uint64, float64]
    rules: [accuracy, special-value]
    inputs: [ordinary, tiny, huge, underflow, extreme]
    max_ulp: 0.51
    reason: ml_dtypes converts to bfloat16 through float32, and so rounds twice
    witness: {inputs: [[2**30 + 2**22 + 1]], params: {dtype: bfloat16}}

  - &strided_out
    backend: numpy
    op: isnan
    dtypes: [float32, float64]
    rules: [unwritten, value, out-of-bounds]
    inputs: any
    needs: [out, stepped]
    min_size: 16
    reason: NumPy's SIMD loop for this predicate leaves elements of a strided `out` unwritten or wrong
    some_machines: true
  - &reversed_out {<<: *strided_out, needs: [out, reversed]}
  - &transposed_out {<<: *strided_out, needs: [out, transposed]}
  - {<<: *strided_out, op: isinf}
  - {<<: *reversed_out, op: isinf}
  - {<<: *transposed_out, op: isinf}
  - {<<: *strided_out, op: isfinite}
  - {<<: *reversed_out, op: isfinite}
  - {<<: *transposed_out, op: isfinite}
  - {<<: *strided_out, op: signbit}
  - {<<: *reversed_out, op: signbit}
  - {<<: *transposed_out, op: signbit}
  - &vector_stride
    backend: numpy
    op: negative
    dtypes: [int32, int64, uint32, uint64, float32, float64]
    rules: [value, accuracy, special-value, zero-sign]
    inputs: any
    needs: [out, stepped]
    reason: with a strided `out`, NumPy's negative reads an input whose stride is 4 or 8 elements as contiguous
    some_machines: true
  - {<<: *vector_stride, needs: [out, transposed]}
  - {<<: *vector_stride, needs: [out, reversed]}

  - &unscaled
    backend: numpy
    op: divide
    dtypes: complex
    rules: [accuracy, special-value]
    inputs: [tiny, huge, underflow, zero, subnormal]
    reason: NumPy's complex division overflows or underflows on the way near the ends of the range
    witness: {inputs: [["complex(MAX, -MAX)"], ["complex(1.5, -1)"]]}
  - {<<: *unscaled, op: reciprocal, witness: {inputs: [["complex(MAX / 2, MAX)"]]}}
  - <<: *unscaled
    op: sign
    reason: NumPy divides by a magnitude that has overflowed, or has lost its precision as a subnormal
    witness: {inputs: [["complex(LEAST, LEAST)"]]}
  - backend: numpy
    op: log1p
    dtypes: complex
    rules: [accuracy, special-value]
    inputs: [ordinary, tiny, huge, underflow, zero, subnormal]
    reason: NumPy takes log(hypot(1 + re, im)), which cancels near zero and overflows near the largest float
    witness: {inputs: [["complex(1e-20, 0)"]]}
  - backend: numpy
    op: expm1
    dtypes: complex
    rules: special-value
    inputs: any
    reason: NumPy's complex expm1 overflows early, and gives NaN for infinity times a zero imaginary part
    witness: {inputs: [["complex(inf, 0)"]]}
  - backend: numpy
    op: pow
    dtypes: complex
    rules: [special-value, accuracy]
    inputs: [underflow, zero, subnormal]
    reason: for a negative whole exponent NumPy inverts the positive power, which may have overflowed
    witness: {inputs: [["complex(sqrt(MAX), sqrt(MAX))"], [-5]]}

  - &huge_angle
    backend: numpy
    op: cos
    dtypes: float64
    rules: accuracy
    inputs: huge
    max_ulp: 1.5e+5
    reason: glibc keeps too few bits when it reduces a huge angle that lies very near a multiple of pi / 2
    witness: {inputs: [[0x1.69eab0985179bp+246]]}
    some_machines: true
  - {<<: *huge_angle, op: tan}
  - {<<: *huge_angle, op: sin, witness: {inputs: [[0x1.4117573397d42p+941]]}}
  - &huge_complex_angle
    <<: *huge_angle
    dtypes: complex128
    inputs: [huge, zero]
    witness: {inputs: [["complex(1.5986289000543612e+74, 0)"]]}
  - {<<: *huge_complex_angle, op: tan}
  - {<<: *huge_complex_angle, op: sin, witness: {inputs: [["complex(2.331386745148063e+283, 0)"]]}}
  - {<<: *huge_complex_angle, op: cosh, witness: {inputs: [["complex(0, 1.5986289000543612e+74)"]]}}
  - {<<: *huge_complex_angle, op: tanh, witness: {inputs: [["complex(0, 1.5986289000543612e+74)"]]}}
  - {<<: *huge_complex_angle, op: sinh, witness: {inputs: [["complex(0, 2.331386745148063e+283)"]]}}
  - {<<: *huge_complex_angle, op: expm1, witness: {inputs: [["complex(0, 2.331386745148063e+283)"]]}}
