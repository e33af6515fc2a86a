format: 2
name: swiglu_backward
family: backward
summary: The gradients of swiglu's gate and up, given dy, the gradient of its result.
inputs:
  dy: "..."
  gate: {axes: "...", domain: [-20, 20]}
  up: "..."
dtypes: [float]
let:
  share: sigmoid(gate)
outputs:
  dgate: {axes: "...", reference: dy * up * share * (1 + gate * (1 - share))}
  dup: {axes: "...", reference: dy * share * gate}
examples:
  - {inputs: [[2], [0], [3]], gives: [[3], [0]]}
benchmarks:
  Llama-3-8B: {shapes: {dy: [512, 14336]}}
