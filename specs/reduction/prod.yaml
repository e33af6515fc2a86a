format: 1
name: prod
family: reduction
summary: The product.
dtypes: [all]
result: wide
reference: prod(x)
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: 1, dtypes: all}
  - {inputs: [[0, inf]], gives: nan, dtypes: float}
  - {inputs: [[64, 4]], gives: 256, dtypes: int8}
