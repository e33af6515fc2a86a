format: 2
name: softmax
family: softmax
summary: exp(beta * x), scaled to sum to one along an axis.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: -1}
  beta: {default: 1, tries: [0.5, 2, 0.3, -1.5]}
dtypes: [float]
notes: A line that holds a NaN is all NaN. One whose greatest beta * x is infinite is undefined.
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "softmax(beta * x, line)"}
bound: {half: 2, float: 8}
bound_source: OpenCL's limits for exp and divide, plus the errors of the exponent and of any order of summation, computed from the input.
examples:
  - {inputs: [[1000, 1000]], gives: [0.5, 0.5], dtypes: float}
  - {inputs: [[-inf, -1000]], gives: [0, 1], dtypes: float}
  - {inputs: [[1, nan]], gives: [nan, nan], dtypes: float}
