format: 2
name: matmul
summary: The product of two stacks of matrices, whose leading axes broadcast. Either may be a vector.
inputs:
  x1: {axes: "... rows? inner", broadcasts: "..."}
  x2: {axes: "... inner columns?", broadcasts: "..."}
dtypes: [real]
notes: Integer results wrap around.
empty: defined
outputs:
  y: {axes: "... rows? columns?", reference: "sum(x1 * x2, inner)"}
examples:
  - {inputs: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]], gives: [[19, 22], [43, 50]]}
  - {inputs: [[1, 2], [[1, 0, 2], [0, 1, 3]]], gives: [1, 2, 8]}
  - {inputs: [[100, 100], [1, 1]], gives: -56, dtypes: int8}
  - {inputs: [[0, 1], [inf, 1]], gives: nan, dtypes: float}
