format: 1
name: quantized_less
summary: x1 < x2, on quantised integers that each have their own scale and zero point.
inputs: [x1, x2]
dtypes: [uint8, int8, int16]
result: bool
quantized: [x1, x2]
reference: x1 < x2
edge_cases:
  - when: 0 < abs(x1 - x2) <= EPS * abs(x1) or minimum(abs(x1), abs(x2)) >= MAX
    undefined: true
    note: the two may be one number in float32, in which Arm NN compares them
examples:
  - {inputs: [[4, 9, 3], [16, 30, 9]], params: {x1_scale: 0.5, x2_scale: 0.25, x2_zero_point: 8}, gives: [false, true, false], dtypes: [uint8, int8]}
