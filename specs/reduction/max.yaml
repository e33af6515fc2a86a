format: 1
name: max
family: reduction
summary: The greatest element, or NaN if there is one.
aliases: [amax]
dtypes: [bool, real]
empty: undefined
reference: max(x)
bound: exact
bound_source: The result is one of the inputs.
examples:
  - {inputs: [[1, nan, inf]], gives: nan, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: -inf, dtypes: float}
