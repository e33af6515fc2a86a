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
  - ops: [batch_norm, layer_norm, rms_norm, local_response_norm, leaky_relu, elu, attention]
    dtypes: float64
    says: epsilon and the other float attributes are float32
    source: the attribute types in the ONNX operator schemas
    float32_params: true
  - ops: [elu]
    says: elu is alpha * (exp(x) - 1) as written, which cancels near zero
    source: the description of Elu in the ONNX operator schemas
    spec: {error_scale: alpha if x < 0 else 0}
