format: 2
name: softmax_backward
family: backward
summary: The gradient of softmax's input, given its result y and the gradient dy of that.
inputs:
  dy: "... line@axis"
  y: {axes: "... line@axis", domain: [0, 1]}
params:
  axis: {type: axis, default: -1}
dtypes: [float]
empty: defined
outputs:
  dx: {axes: "... line@axis", reference: "y * (dy - sum(dy * y, line))"}
examples:
  - {inputs: [[4, 0], [0.25, 0.75]], gives: [0.75, -0.75]}
