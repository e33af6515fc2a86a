format: 1
name: quantized_softmax
family: softmax
summary: exp(beta * x), scaled to sum to one along an axis, on quantised integers.
params:
  out_scale: {type: scale, default: 0.00390625}
dtypes: [uint8, int8, int16]
quantized: [x, y]
reference: softmax(x)
bound: 12
bound_source: That of softmax in float32, with OpenCL's 2.5 for the division by the scale.
examples:
  - {inputs: [[7, 7]], params: {x_scale: 1}, gives: [128, 128], dtypes: uint8}
  - {inputs: [[255, 0]], params: {x_scale: 1}, gives: [255, 0], dtypes: uint8, note: a probability of one saturates}
