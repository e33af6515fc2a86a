format: 2
name: layer_norm_with_statistics
dtypes: [float32, float16]
inputs: {x: "... d", weight: d, bias: d}
params: {eps: 1e-5}
let:
  centre: mean(x, d)
  scale: rsqrt(var(x, d) + eps)
outputs:
  y: {axes: "... d", reference: (x - centre) * scale * weight + bias}
  mean: {axes: "...", dtype: float32, reference: centre}
  rstd: {axes: "...", dtype: float32, reference: scale}
