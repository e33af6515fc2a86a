format: 1
name: batch_norm
family: norm
summary: (x - mean) / sqrt(var + epsilon) * gamma + beta for each channel, then an activation.
aliases: [BatchNormalization]
inputs:
  - x
  - {name: mean, domain: [-2, 2]}
  - {name: var, domain: [0, 4]}
  - {name: gamma, optional: true, domain: [-2, 2]}
  - {name: beta, optional: true, domain: [-2, 2]}
params:
  axis: {type: axis, default: 1, note: "That of the channels: 1 for NCHW, and -1 for NHWC."}
  activation: {type: choice, default: identity, choices: [identity, relu, bounded_relu, lu_bounded_relu]}
  upper: {default: 6, tries: [1, 0.75, 20]}
  lower: {default: 0, tries: [-1, 0.5, -2.5]}
dtypes: [float]
notes: A negative variance gives any result.
reference: batch_norm(x, mean, var, gamma, beta)
bound: 1
bound_source: The last rounding, plus the errors of the root and the products, computed from the input.
examples:
  - {inputs: [[[3, 3]], [1, 7], [0, 3.75]], params: {epsilon: 0.25}, gives: [[4, -2]], dtypes: float}
  - {inputs: [[[3, 3]], [1, 7], [0, 3.75], [2, 2], [1, 1]], params: {epsilon: 0.25, activation: bounded_relu}, gives: [[6, 0]], dtypes: float}
