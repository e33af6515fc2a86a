format: 2
name: layer_norm
family: norm
summary: (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the statistics of each line along an axis.
aliases: [LayerNormalization]
inputs:
  x: "... line@axis"
  gamma: {axes: line, optional: true, default: 1, domain: [-2, 2]}
  beta: {axes: line, optional: true, default: 0, domain: [-2, 2]}
params:
  axis: {type: axis, default: -1}
  epsilon: {default: 1e-5, minimum: 0, tries: [1e-3, 0.25, 1e-12, 0]}
dtypes: [float]
notes: The variance divides by the length. A line that holds a NaN is all NaN.
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "(x - mean(x, line)) / sqrt(var(x, line) + epsilon) * gamma + beta"}
bound: 1
bound_source: The last rounding, plus the errors of the root, the products and any order of summation, computed from the input.
examples:
  - {inputs: [[1001, 1003]], params: {epsilon: 3}, gives: [-0.5, 0.5], dtypes: [float16, float32, float64]}
  - {inputs: [[5, 5], [2, 2], [1, 3]], params: {}, gives: [1, 3], dtypes: float}
benchmarks:
  BERT-base: {shapes: {x: [1, 512, 768]}}
  Llama-2-7B: {shapes: {x: [1, 1024, 4096]}}
