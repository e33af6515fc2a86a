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
    says: &unseeing a query that sees no key has no set result
    source: &mask _apply_masks in jax/_src/nn/functions.py, which gives a hidden key a large negative score
    spec: {let: {unseeing: undefined}}
  - ops: [attention_backward]
    says: *unseeing
    source: *mask
    spec:
      let:
        finite: all(isfinite(scores) and isfinite(d_weights), queries, keys) and all(any(seen, keys), queries)
  - ops: [square]
    dtypes: bool
    says: the square of a bool is an int32, as its second power is
    source: the note in the docstring of jax.numpy.square
    spec: {result: int32}
  - ops: [silu]
    dtypes: [float32, float64]
    says: silu is x * sigmoid(x) as written, so it is zero where the sigmoid is flushed
    source: the docstring of jax.nn.silu
    spec: {textbook: x * sigmoid(x)}
  - ops: [divide]
    dtypes: float16
    says: XLA may rearrange a division into a product with the rounded reciprocal
    source: >-
      JAX's FAQ, under "jit changes the exact numerics of outputs", and the optimised HLO of jax.jit(jnp.divide) with a
      divisor that is broadcast
    spec: {bound: 1.5}
