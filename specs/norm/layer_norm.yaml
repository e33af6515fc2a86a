format: 1
name: layer_norm
family: norm
summary: (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the statistics of each line along an axis.
aliases: [LayerNormalization]
inputs:
  - x
  - {name: gamma, optional: true, domain: [-2, 2]}
  - {name: beta, optional: true, domain: [-2, 2]}
dtypes: [float]
notes: The variance divides by the length. A line that holds a NaN is all NaN.
reference: layer_norm(x, gamma, beta)
bound: 1
bound_source: The last rounding, plus the errors of the root, the products and any order of summation, computed from the input.
examples:
  - {inputs: [[1001, 1003]], params: {epsilon: 3}, gives: [-0.5, 0.5], dtypes: [float16, float32, float64]}
  - {inputs: [[5, 5], [2, 2], [1, 3]], params: {}, gives: [1, 3], dtypes: float}
