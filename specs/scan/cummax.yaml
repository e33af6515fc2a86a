format: 1
name: cummax
family: scan
summary: Running maxima. A NaN stays.
dtypes: [bool, real]
reference: max(x)
bound: exact
bound_source: The result is one of the inputs.
examples:
  - {inputs: [[3, nan, 1, 5]], gives: [3, nan, nan, nan], dtypes: float}
  - {inputs: [[3, 1]], params: {inclusive: false}, gives: [-inf, 3], dtypes: float}
  - {inputs: [[3, 1]], params: {inclusive: false}, gives: [MIN, 3], dtypes: integer}
