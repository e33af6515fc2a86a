format: 2
name: add_rms_norm
dtypes: [float32, bfloat16]
inputs: {x: "... d", residual: "... d", weight: d}
params: {eps: {type: float, default: 1e-6}}
let:
  h: x + residual
outputs:
  y: {axes: "... d", reference: "h * rsqrt(mean(h * h, d) + eps) * weight"}
  total: {axes: "... d", reference: h}
