format: 1
name: quantized_conv2d
family: convolution
summary: conv2d on quantised integers, accumulated in int32.
aliases: [QLinearConv]
inputs:
  - x
  - weight
  - {name: bias, optional: true, dtype: int32}
dtypes: [uint8, int8]
quantized: [x, weight, y]
notes:
  - The padding is a real zero, which is x_zero_point. The scale of the bias is x_scale * weight_scale.
  - A sum that int32 cannot hold gives any result.
reference: conv2d(x, weight, bias)
bound: 5
bound_source: The sum is exact. The rest is float32 arithmetic, with OpenCL's 2.5 for the division by the scale.
examples:
  - {inputs: [[[[[11, 12]]]], [[[[3, 1]]]], [4]], params: {x_scale: 1, x_zero_point: 10, weight_scale: 1, out_scale: 1, padding: [0, 1]}, gives: [[[[5, 9, 10]]]], dtypes: [uint8, int8]}
