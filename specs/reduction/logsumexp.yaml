format: 2
name: logsumexp
family: reduction
summary: The logarithm of the sum of exponentials.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [float]
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "logsumexp(x, line)"}
bound: 4
bound_source: OpenCL's limits for exp and log, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: -inf, dtypes: float}
  - {inputs: [[-inf, -inf]], gives: -inf, dtypes: float}
  - {inputs: [[inf, inf]], gives: inf, dtypes: float}
  - {inputs: [[inf, nan]], gives: nan, dtypes: float}
  - {inputs: [[1000, -inf]], gives: 1000, dtypes: float}
