format: 2
name: scatter_add
family: ordering
summary: A copy of x with each update added at its index along an axis. It is the inverse of take_along_axis.
inputs:
  x: "... line@axis"
  indices: {axes: "... picks@axis", indexes: line, wraps: true}
  updates: "... picks@axis"
params:
  axis: {type: axis, default: -1}
dtypes: [real]
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "x + scatter(updates, picks, line=indices % size(line))"}
notes:
  - Updates with the same index are all added, in any order. Half types are summed in float32.
  - The other axes of the three inputs broadcast, though no case asks for that.
  - A negative index counts from the end. Integer results wrap around.
examples:
  - {inputs: [[10, 20, 30], [0, 2, 0, -1], [1, 2, 3, 4]], gives: [14, 20, 36]}
  - {inputs: [[[1, 2], [3, 4]], [[1, 0], [1, 1]], [[5, 6], [7, 8]]], params: {axis: 0}, gives: [[1, 8], [15, 12]]}
  - {inputs: [[1, 2], [0, 0], [inf, -inf]], gives: [nan, 2], dtypes: float}
  - {inputs: [[100], [0], [100]], gives: [-56], dtypes: int8}
