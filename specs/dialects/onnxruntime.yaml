format: 1
differences:
  - ops: [sum, prod, cumsum]
    says: a reduction or a scan keeps its input's dtype
    source: the type constraints of ReduceSum, ReduceProd and CumSum in the ONNX operator schemas
    spec: {result: same}
  - ops: [mean]
    says: the mean of no elements is undefined
    source: the description of ReduceMean in the ONNX operator schemas
    spec: {empty: undefined}
  - ops: [batch_norm, group_norm, layer_norm, rms_norm, local_response_norm, leaky_relu, elu, attention]
    dtypes: float64
    says: epsilon and the other float attributes are float32
    source: the attribute types in the ONNX operator schemas
    float32_params: true
  - ops: [elu]
    says: elu is alpha * (exp(x) - 1) as written, which cancels near zero
    source: the description of Elu in the ONNX operator schemas
    spec: {error_scale: alpha if x < 0 else 0}
  - ops: [gelu_tanh]
    dtypes: float64
    says: the constants of gelu_tanh are float32
    source: the function body of Gelu in the ONNX operator schemas
    spec:
      reference: x * sigmoid(2 * sqrt(0x1.45f306p-1) * (x + 0x1.6e4e26p-5 * x * x * x))
      textbook: 0.5 * x * (1 + tanh(sqrt(0x1.45f306p-1) * (x + 0x1.6e4e26p-5 * x * x * x)))
      edge_cases:
        - {at: nan, gives: nan}
        - {at: inf, gives: inf}
        - {at: -inf, one_of: [-0, 0, nan]}
        - {when: "true", any_sign: real}
  - ops: [attention]
    dtypes: float64
    says: attention takes the root of its scale in float32, so it is judged only at scales where that is exact
    source: the function body of Attention in the ONNX operator schemas
    spec:
      let:
        default_scale: rsqrt(size(width)) if size(width) == 1 or size(width) == 16 or size(width) == 256 else undefined
        given_scale: scale if scale == 1 or scale == 1 / 4 or scale == 1 / 16 else undefined
        scores: sum(q * at(k, kv_heads=group), width) * (given_scale if given(scale) else default_scale)
