format: 1
name: sum
family: reduction
summary: The sum.
dtypes: [all]
result: wide
reference: sum(x)
bound: exact
bound_source: One final rounding, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: 0, dtypes: all}
  - {inputs: [[inf, -inf]], gives: nan, dtypes: float}
  - {inputs: [[127, 1]], gives: 128, dtypes: int8}
  - {inputs: [[2048, 1, 1]], gives: 2050, dtypes: float16}
