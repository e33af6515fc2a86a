format: 2
name: quantized_softmax
family: softmax
summary: exp(beta * x), scaled to sum to one along an axis, on quantised integers.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: -1}
  beta: {default: 1, tries: [0.5, 2, 0.3, -1.5]}
  out_scale: {type: scale, default: 0.00390625}
dtypes: [uint8, int8, int16]
quantized: [x, y]
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "softmax(beta * x, line)"}
bound: 12
bound_source: That of softmax in float32, with OpenCL's 2.5 for the division by the scale.
examples:
  - {inputs: [[7, 7]], params: {x_scale: 1}, gives: [128, 128], dtypes: uint8}
  - {inputs: [[255, 0]], params: {x_scale: 1}, gives: [255, 0], dtypes: uint8, note: a probability of one saturates}
