format: 1
name: where
summary: x1 where the condition holds, and x2 elsewhere.
aliases: [select]
inputs: [{name: condition, dtype: bool}, x1, x2]
dtypes: [all]
reference: x1 if condition else x2
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [true, -0, nan], gives: -0, dtypes: float}
  - {at: [false, inf, 1], gives: 1, dtypes: float}
