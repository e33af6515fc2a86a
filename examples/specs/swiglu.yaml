format: 1
name: swiglu
summary: silu(a) * b, the gate of a transformer's feed-forward layer.
inputs:
  - {name: a, domain: [-20, 20]}
  - b
dtypes: [float32]
reference: silu(a) * b
bound: 4
edge_cases:
  - {when: a == -inf, undefined: true, note: infinity times zero}
  - {when: a < -700 and isinf(b), undefined: true, note: the gate underflows even in float64}
