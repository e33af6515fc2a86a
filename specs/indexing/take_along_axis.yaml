format: 2
name: take_along_axis
family: indexing
summary: For each line of x along an axis, its elements at the positions in the matching line of indices.
aliases: [GatherElements]
inputs:
  x: "... line@axis"
  indices: {axes: "... picks@axis", indexes: line, wraps: true}
params:
  axis: {type: axis, default: -1}
dtypes: [all]
notes:
  - The other axes of x and indices broadcast.
  - A negative position counts from the end. The kernel sets raise IndexError for one that is out of range.
outputs:
  y: {axes: "... picks@axis", reference: "at(x, line=indices + size(line) if indices < 0 else indices)"}
examples:
  - {inputs: [[[1, 2, 3], [4, 5, 6]], [[2, 2], [0, -2]]], gives: [[3, 3], [4, 5]], dtypes: real}
  - {inputs: [[[1, 2], [3, 4]], [[1, 0]]], params: {axis: 0}, gives: [[3, 2]], dtypes: real}
