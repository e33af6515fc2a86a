format: 2
name: all
family: reduction
summary: Whether every element is non-zero.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [all]
result: bool
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "all(x, line)"}
examples:
  - {inputs: [[]], gives: true, dtypes: all}
  - {inputs: [[nan, LEAST]], gives: true, dtypes: float}
  - {inputs: [[1, -0]], gives: false, dtypes: float}
