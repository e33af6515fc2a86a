format: 2
name: mean
family: reduction
summary: The arithmetic mean.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [float, complex]
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "mean(x, line)"}
bound: 3
bound_source: OpenCL's limit for divide, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[]], gives: nan, dtypes: float}
  - {inputs: [[60000, 60000]], gives: 60000, dtypes: float16}
  - {inputs: [[inf, 1]], gives: inf, dtypes: float}
