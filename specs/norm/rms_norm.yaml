format: 2
name: rms_norm
family: norm
summary: x / sqrt(mean(x^2) + epsilon) * gamma, for each line along an axis.
inputs:
  x: "... line@axis"
  gamma: {axes: line, optional: true, default: 1, domain: [-2, 2]}
params:
  axis: {type: axis, default: -1}
  epsilon: {default: 1e-5, minimum: 0, tries: [1e-3, 0.25, 1e-12, 0]}
dtypes: [float]
notes: A line whose squares overflow the accumulator gives any result.
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "x / sqrt(mean(x * x, line) + epsilon) * gamma"}
bound: 1
bound_source: The last rounding, plus the errors of the root, the products and any order of summation, computed from the input.
examples:
  - {inputs: [[512, -512], [1, 3]], params: {epsilon: 0}, gives: [1, -3], dtypes: float}
benchmarks:
  BERT-base: {shapes: {x: [1, 512, 768]}}
  Llama-2-7B: {shapes: {x: [1, 1024, 4096]}}
