format: 1
name: logsumexp
family: reduction
summary: The logarithm of the sum of exponentials.
dtypes: [float]
reference: logsumexp(x)
bound: 4
bound_source: OpenCL's limits for exp and log, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: -inf, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: -inf, dtypes: float}
  - {inputs: [[inf, inf]], gives: inf, dtypes: float}
  - {inputs: [[inf, nan]], gives: nan, dtypes: float}
  - {inputs: [[1000, -inf]], gives: 1000, dtypes: float}
