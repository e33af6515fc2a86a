format: 2
name: rms_norm_backward
family: backward
summary: The gradients of rms_norm's x and gamma, given dy, the gradient of its result.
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
  factor: rsqrt(mean(x * x, line) + epsilon)
  normalised: x * factor
outputs:
  dx: {axes: "... line@axis", reference: "(dy * gamma - normalised * mean(dy * gamma * normalised, line)) * factor"}
  dgamma: {axes: line, reference: "sum(dy * normalised, ...)"}
examples:
  - {inputs: [[[1, 0]], [[2, -2]], [4, 1]], params: {epsilon: 0}, gives: [[[1, 1]], [1, 0]]}
benchmarks:
  Llama-2-7B: {shapes: {dy: [1, 1024, 4096]}}
