format: 2
name: argmax
family: reduction
summary: The index of the first greatest element, or of the first NaN.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: null}
  keepdims: {type: bool, default: false}
dtypes: [bool, real]
result: int64
empty: undefined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "argmax(x, line)"}
examples:
  - {inputs: [[1, 3, 3]], gives: 1, dtypes: real}
  - {inputs: [[inf, nan, nan]], gives: 1, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: 0, dtypes: float}
