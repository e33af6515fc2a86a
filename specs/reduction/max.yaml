format: 2
name: max
family: reduction
summary: The greatest element, or NaN if there is one.
aliases: [amax]
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [bool, real]
empty: undefined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "max(x, line)"}
bound: exact
bound_source: The result is one of the inputs.
examples:
  - {inputs: [[1, nan, inf]], gives: nan, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: -inf, dtypes: float}
