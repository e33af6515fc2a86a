format: 1
name: quantized_log_softmax
family: softmax
summary: The logarithm of softmax, on quantised integers.
params:
  out_scale: {type: scale, default: 0.0625}
dtypes: [uint8, int8, int16]
quantized: [x, y]
reference: log_softmax(x)
bound: 12
bound_source: That of log_softmax in float32, with OpenCL's 2.5 for the division by the scale.
examples:
  - {inputs: [[7, 7]], params: {x_scale: 1, out_zero_point: 255}, gives: [244, 244], dtypes: uint8}
