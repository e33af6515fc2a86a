format: 2
name: linear_gelu
dtypes: [float32, float16]
inputs: {a: m k, b: k n, bias: n}
outputs:
  y: {axes: m n, reference: "gelu(sum(a * b, k) + bias)"}
