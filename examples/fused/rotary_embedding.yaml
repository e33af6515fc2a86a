format: 2
name: rotary_embedding
dtypes: [float32, bfloat16]
inputs:
  x: "... tokens d"
  cos: {axes: tokens half, domain: [-1, 1]}
  sin: {axes: tokens half, domain: [-1, 1]}
sizes: {d: 2 * half}
let:
  pair: d % size(half)
  turned: -at(x, d=d + size(half)) if d < size(half) else at(x, d=pair)
outputs:
  y: {axes: "... tokens d", reference: "x * at(cos, half=pair) + turned * at(sin, half=pair)"}
