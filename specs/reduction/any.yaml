format: 1
name: any
family: reduction
summary: Whether some element is non-zero.
dtypes: [all]
result: bool
reference: any(x)
examples:
  - {inputs: [[]], gives: false, dtypes: all}
  - {inputs: [[0, nan]], gives: true, dtypes: float}
  - {inputs: [[0, -0]], gives: false, dtypes: float}
