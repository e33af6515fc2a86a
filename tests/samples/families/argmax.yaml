format: 1
name: argmax
family: reduction
summary: The index of the first greatest element, or of the first NaN.
dtypes: [bool, real]
params:
  axis: {type: axis, default: null}
result: int64
empty: undefined
reference: argmax(x)
examples:
  - {inputs: [[1, 3, 3]], gives: 1, dtypes: real}
  - {inputs: [[inf, nan, nan]], gives: 1, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: 0, dtypes: float}
