format: 1
name: mean
family: reduction
summary: The arithmetic mean.
dtypes: [float, complex]
reference: mean(x)
bound: 3
bound_source: OpenCL's limit for divide, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: nan, dtypes: float}
  - {inputs: [[60000, 60000]], gives: 60000, dtypes: float16}
  - {inputs: [[inf, 1]], gives: inf, dtypes: float}
