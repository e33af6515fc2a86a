format: 1
name: cumprod
family: scan
summary: Running products.
aliases: [cumulative_prod]
dtypes: [all]
result: wide
reference: prod(x)
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[3, 1, 2]], params: {reverse: true, inclusive: false}, gives: [2, 2, 1], dtypes: real}
  - {inputs: [[2, 0, inf]], gives: [2, 0, nan], dtypes: float}
