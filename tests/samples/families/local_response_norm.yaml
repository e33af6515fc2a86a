format: 1
name: local_response_norm
family: local_norm
summary: x / (kappa + c * sum(x^2))^beta, over a centred window that is cut off at the edges.
aliases: [lrn]
params:
  alpha: {default: 1e-4, minimum: 0, tries: [1, 0.05, 3]}
  beta: {default: 0.5, minimum: 0, tries: [0.75, 1, 2.2]}
  kappa: {default: 1, minimum: 0, tries: [2, 0.01]}
  scaled: {type: bool, default: true, note: "c is alpha over the size of a whole window, or else alpha."}
dtypes: [float]
reference: local_response_norm(x)
bound: {half: 1, float: 36}
bound_source: OpenCL's 16 for pow, doubled for a result high in its binade, and its 2.5 for divide, plus the error of any order of summation. Half types compute in float32.
examples:
  - {inputs: [[[[[1]], [[2]], [[4]]]]], params: {size: 3, alpha: 3, beta: 1, kappa: 3}, gives: [[[[0.125]], [[1 / 12]], [[4 / 23]]]], dtypes: float}
