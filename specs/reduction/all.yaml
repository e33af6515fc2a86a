format: 1
name: all
family: reduction
summary: Whether every element is non-zero.
dtypes: [all]
result: bool
reference: all(x)
examples:
  - {inputs: [[]], gives: true, dtypes: all}
  - {inputs: [[nan, LEAST]], gives: true, dtypes: float}
  - {inputs: [[1, -0]], gives: false, dtypes: float}
