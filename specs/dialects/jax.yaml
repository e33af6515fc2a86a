format: 1
differences:
  - dtypes: [bfloat16, float32, float64, complex]
    says: subnormal numbers may be flushed to zero
    source: "JAX: The Sharp Bits, under Miscellaneous divergences from NumPy"
    flush_to_zero: true
  - ops: [cumsum, cumprod]
    dtypes: integer
    says: a scan of integers keeps their dtype
    source: the docstrings of jax.numpy.cumsum and cumprod
    spec: {result: same}
  - ops: [attention]
    says: a query that sees no key has no set result
    source: _apply_masks in jax/_src/nn/functions.py, which gives a hidden key a large negative score
    spec: {let: {unseeing: undefined}}
