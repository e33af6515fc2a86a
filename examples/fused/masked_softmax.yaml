format: 2
name: masked_softmax
dtypes: [float32, float16]
inputs:
  x: "... n"
  keep: {axes: "... n", dtype: bool, broadcasts: "..."}
outputs:
  y: {axes: "... n", reference: "softmax(x if keep else -inf, n)"}
