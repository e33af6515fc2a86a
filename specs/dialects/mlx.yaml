format: 1
differences:
  - ops: [floor_divide]
    dtypes: float
    says: floor_divide of floats is the floor of the rounded quotient
    source: the docstring of mlx.core.floor_divide
    spec:
      edge_cases:
        - when: abs(x1 / x2) < 2**(PRECISION - 1) and abs(x1 / x2 - round(x1 / x2)) <= maximum(EPS * abs(x1 / x2), LEAST)
          one_of: [floor(x1 / x2), round(x1 / x2)]
  - ops: [divmod]
    dtypes: float
    says: the quotient of divmod is that of floor_divide
    source: the docstring of mlx.core.divmod
    spec:
      edge_cases:
        - when: abs(x1 / x2) < 2**(PRECISION - 1) and abs(x1 / x2 - round(x1 / x2)) <= maximum(EPS * abs(x1 / x2), LEAST)
          outputs: q
          one_of: [floor(x1 / x2), round(x1 / x2)]
  - ops: [sum, prod]
    dtypes: [bool, int8, int16, int32]
    says: &narrow integer sums and products are kept in 32 bits, or in the input's dtype for a scan
    source: &reduce the output types chosen in mlx/ops.cpp
    spec: {result: int32}
  - {ops: [sum, prod], dtypes: [uint8, uint16, uint32], says: *narrow, source: *reduce, spec: {result: uint32}}
  - {ops: [cumsum], dtypes: bool, says: *narrow, source: *reduce, spec: {result: int32}}
  - {ops: [cumsum], dtypes: integer, says: *narrow, source: *reduce, spec: {result: same}}
  - {ops: [cumprod], dtypes: [bool, integer], says: *narrow, source: *reduce, spec: {result: same}}
  - {ops: [argmin, argmax, argsort], says: indices are uint32, source: "the docstrings of mlx.core.argmin, argmax and argsort", spec: {result: uint32}}
  - ops: [attention]
    says: &unseeing a query that sees no key has no set result
    source: &mask the mask in mlx/fast.cpp, which gives a hidden key the least finite score
    spec: {let: {unseeing: undefined}}
  - ops: [attention_backward]
    says: *unseeing
    source: *mask
    spec:
      let:
        finite: all(isfinite(scores) and isfinite(d_weights), queries, keys) and all(any(seen, keys), queries)
  - ops: [attention]
    dtypes: float64
    says: &float32_scale the scale of attention is a float32, so a default one is judged only where that is exact
    source: &signature the signature of scaled_dot_product_attention in mlx/fast.h
    float32_params: true
    spec:
      let:
        exact_default: &exact_default >-
          size(width) == 1 or size(width) == 4 or size(width) == 16 or size(width) == 64 or size(width) == 256
        scores: >-
          sum(q * at(k, kv_heads=group), width)
          * (scale if given(scale) else rsqrt(size(width)) if exact_default else undefined)
  - ops: [attention_backward]
    dtypes: float64
    says: *float32_scale
    source: *signature
    float32_params: true
    spec:
      let:
        exact_default: *exact_default
        factor: scale if given(scale) else rsqrt(size(width)) if exact_default else undefined
  - ops: [cross_entropy]
    says: &no_ignored every target is a class, and none is ignored
    source: &targets the docstring of mlx.core.fast.cross_entropy, and the arguments of mlx.nn.losses.cross_entropy
    spec:
      inputs:
        logits: "... classes"
        target: {axes: "...", indexes: classes}
  - ops: [cross_entropy_backward]
    says: *no_ignored
    source: *targets
    spec:
      inputs:
        dy: "... if reduction == 'none' else ()"
        logits: "... classes"
        target: {axes: "...", indexes: classes}
