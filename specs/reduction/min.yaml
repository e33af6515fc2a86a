format: 1
name: min
family: reduction
summary: The least element, or NaN if there is one.
aliases: [amin]
dtypes: [bool, real]
empty: undefined
reference: min(x)
bound: exact
bound_source: The result is one of the inputs.
examples:
  - {inputs: [[1, nan, -inf]], gives: nan, dtypes: float}
  - {inputs: [[inf, inf]], gives: inf, dtypes: float}
