format: 2
name: argmin
family: reduction
summary: The index of the first least element, or of the first NaN.
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: null}
  keepdims: {type: bool, default: false}
dtypes: [bool, real]
result: int64
empty: undefined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "argmin(x, line)"}
examples:
  - {inputs: [[3, 1, 1]], gives: 1, dtypes: real}
  - {inputs: [[-inf, nan, nan]], gives: 1, dtypes: float}
  - {inputs: [[inf, inf]], gives: 0, dtypes: float}
