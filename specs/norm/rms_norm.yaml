format: 1
name: rms_norm
family: norm
summary: x / sqrt(mean(x^2) + epsilon) * gamma, for each line along an axis.
inputs:
  - x
  - {name: gamma, optional: true, domain: [-2, 2]}
dtypes: [float]
notes: A line whose squares overflow the accumulator gives any result.
reference: rms_norm(x, gamma)
bound: 1
bound_source: The last rounding, plus the errors of the root, the products and any order of summation, computed from the input.
examples:
  - {inputs: [[512, -512], [1, 3]], params: {epsilon: 0}, gives: [1, -3], dtypes: float}
