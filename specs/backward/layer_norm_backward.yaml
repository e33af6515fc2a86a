format: 2
name: layer_norm_backward
family: backward
summary: The gradients of layer_norm's x, gamma and beta, given dy, the gradient of its result.
inputs:
  dy: "... line@axis"
  x: "... line@axis"
  gamma: {axes: line, optional: true, default: 1, domain: [-2, 2]}
params:
  axis: {type: axis, default: -1}
  epsilon: {default: 1e-5, minimum: 0, tries: [1e-3, 0.25, 1e-12, 0]}
dtypes: [float]
empty: defined
let:
  factor: rsqrt(var(x, line) + epsilon)
  normalised: (x - mean(x, line)) * factor
  scaled: dy * gamma
outputs:
  dx: {axes: "... line@axis", reference: "(scaled - mean(scaled, line) - normalised * mean(scaled * normalised, line)) * factor"}
  dgamma: {axes: line, reference: "sum(dy * normalised, ...)"}
  dbeta: {axes: line, reference: "sum(dy, ...)"}
examples:
  - {inputs: [[[8, 0]], [[5, 3]]], params: {epsilon: 3}, gives: [[[1.5, -1.5]], [4, 0], [8, 0]]}
benchmarks:
  BERT-base: {shapes: {dy: [1, 512, 768]}}
