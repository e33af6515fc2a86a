format: 2
name: take
family: indexing
summary: The slices of x at some positions along an axis. With axis 0, it looks up embeddings.
aliases: [index_select]
inputs:
  x: "... line@axis"
  indices: {axes: picks, indexes: line, wraps: true}
params:
  axis: {type: axis, default: null, note: "With None, the positions are those of x flattened in C order."}
dtypes: [all]
notes: A negative position counts from the end. The kernel sets raise IndexError for one that is out of range.
outputs:
  y: {axes: "... picks@axis", reference: "at(x, line=indices + size(line) if indices < 0 else indices)"}
examples:
  - {inputs: [[[1, 2], [3, 4], [5, 6]], [2, 0, -1]], params: {axis: 0}, gives: [[5, 6], [1, 2], [5, 6]], dtypes: real}
  - {inputs: [[[1, 2], [3, 4]], [2, -3]], gives: [3, 2], dtypes: real}
benchmarks:
  BERT-base embedding: {shapes: {x: [30522, 768], indices: [512]}, params: {axis: 0}}
