format: 2
name: average_pool
dtypes: [float32, float16]
inputs: {x: n c h w}
params:
  side: {type: int, default: 2, minimum: 1, tries: [3, 1, 7]}
  stride: {type: int, default: 2, minimum: 1, tries: [1, 3]}
sizes:
  i: side
  j: side
  rows: (h - side) // stride + 1
  columns: (w - side) // stride + 1
outputs:
  y: {axes: n c rows columns, reference: "mean(at(x, h=rows * stride + i, w=columns * stride + j), i, j)"}
