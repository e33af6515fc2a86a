format: 2
name: var
family: reduction
summary: The variance, over n - correction degrees of freedom.
aliases: [variance]
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
  correction: {default: 0, tries: [1, 0.5], minimum: 0}
dtypes: [float]
notes: With no degrees of freedom the result is undefined.
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "var(x, line, correction=correction)"}
bound: 3
bound_source: OpenCL's limit for divide, plus the error of the two-pass method or of Welford's, computed from the input.
examples:
  - {inputs: [[1, 3]], gives: 1, dtypes: float}
  - {inputs: [[1, 3]], params: {correction: 1}, gives: 2, dtypes: float}
  - {inputs: [[1, inf]], gives: nan, dtypes: float}
