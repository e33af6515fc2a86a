format: 1
name: softmax
family: softmax
summary: exp(beta * x), scaled to sum to one along an axis.
dtypes: [float]
notes: A line that holds a NaN is all NaN. One whose greatest beta * x is infinite is undefined.
reference: softmax(x)
bound: {half: 2, float: 8}
bound_source: OpenCL's limits for exp and divide, plus the errors of the exponent and of any order of summation, computed from the input.
examples:
  - {inputs: [[1000, 1000]], gives: [0.5, 0.5], dtypes: float}
  - {inputs: [[-inf, -1000]], gives: [0, 1], dtypes: float}
  - {inputs: [[1, nan]], gives: [nan, nan], dtypes: float}
