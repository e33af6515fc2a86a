format: 2
name: embedding
dtypes: [float32, bfloat16]
inputs:
  table: words d
  ids: {axes: "...", indexes: words}
outputs:
  y: {axes: "... d", reference: "at(table, words=ids)"}
