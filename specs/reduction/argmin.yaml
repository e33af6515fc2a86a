format: 1
name: argmin
family: reduction
summary: The index of the first least element, or of the first NaN.
dtypes: [bool, real]
params:
  axis: {type: axis, default: null}
result: int64
empty: undefined
reference: argmin(x)
examples:
  - {inputs: [[3, 1, 1]], gives: 1, dtypes: real}
  - {inputs: [[-inf, nan, nan]], gives: 1, dtypes: float}
  - {inputs: [[inf, inf]], gives: 0, dtypes: float}
