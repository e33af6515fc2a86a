format: 1
name: requantize
summary: The same real values with another scale, zero point or dtype.
aliases: [requantise]
params:
  dtype: {type: dtype, default: null, choices: [uint8, int8, int16], note: Left out it is that of x.}
dtypes: [uint8, int8, int16]
result: param
quantized: [x, y]
reference: x
bound: 4
bound_source: One product, OpenCL's 2.5 for divide, and the sum.
exact_when: binary_scales and fits_float32
examples:
  - {inputs: [[0, 1, 3, 255]], params: {x_scale: 1, out_scale: 2, dtype: int8}, gives: [0, 0, 2, 127], dtypes: uint8}
