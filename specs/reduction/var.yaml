format: 1
name: var
family: reduction
summary: The variance, over n - correction degrees of freedom.
aliases: [variance]
dtypes: [float]
params:
  correction: {default: 0, tries: [1, 0.5], minimum: 0}
notes: With no degrees of freedom the result is undefined.
reference: var(x)
bound: 3
bound_source: OpenCL's limit for divide, plus the error of the two-pass method or of Welford's, computed from the input.
examples:
  - {inputs: [[1, 3]], gives: 1, dtypes: float}
  - {inputs: [[1, 3]], params: {correction: 1}, gives: 2, dtypes: float}
  - {inputs: [[1, inf]], gives: nan, dtypes: float}
