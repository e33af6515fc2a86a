format: 1
name: conv2d
family: convolution
summary: A direct two-dimensional convolution, with zero padding and no flip of the weight.
aliases: [conv]
inputs:
  - x
  - weight
  - {name: bias, optional: true}
dtypes: [float]
reference: conv2d(x, weight, bias)
bound: exact
bound_source: One final rounding, plus the errors of the products and of any order of accumulation, computed from the input.
examples:
  - {inputs: [[[[[1, 2, 3]]]], [[[[10, 1]]]], [100]], params: {padding: [0, 0, 1, 0]}, gives: [[[[101, 112, 123]]]], dtypes: float}
