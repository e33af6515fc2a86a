format: 2
name: swiglu
summary: silu(gate) * up, the gate of a transformer's feed-forward layer.
inputs:
  gate: {axes: "...", domain: [-20, 20]}
  up: "..."
dtypes: [float]
outputs:
  y: {axes: "...", reference: silu(gate) * up}
examples:
  - {inputs: [[0, 1000], [5, 2]], gives: [0, 2000]}
benchmarks:
  Llama-3-8B: {shapes: {gate: [512, 14336]}}
