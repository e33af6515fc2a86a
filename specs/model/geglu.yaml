format: 2
name: geglu
summary: gelu(gate) * up, the gate of a transformer's feed-forward layer.
inputs:
  gate: {axes: "...", domain: [-15, 8]}
  up: "..."
params:
  approximate: {type: choice, default: none, choices: [none, tanh], note: "With tanh, the gate is gelu_tanh."}
dtypes: [float]
outputs:
  y: {axes: "...", reference: (gelu_tanh(gate) if approximate == 'tanh' else gelu(gate)) * up}
examples:
  - {inputs: [[0, 20], [5, 2]], gives: [0, 40]}
benchmarks:
  Gemma-2B: {shapes: {gate: [512, 16384]}, params: {approximate: tanh}}
