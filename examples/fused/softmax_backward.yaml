format: 2
name: softmax_backward
dtypes: [float32, bfloat16]
inputs: {dy: "... n", y: {axes: "... n", domain: [0, 1]}}
outputs:
  dx: {axes: "... n", reference: "y * (dy - sum(dy * y, n))"}
