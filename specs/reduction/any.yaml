format: 2
name: any
family: reduction
summary: Whether some element is non-zero.
inputs: {x: "... line@axis"}
params:
  axis: {type: axes, default: null}
  keepdims: {type: bool, default: false}
dtypes: [all]
result: bool
empty: defined
outputs:
  y: {axes: "... 1@axis if keepdims else ...", reference: "any(x, line)"}
examples:
  - {inputs: [[]], gives: false, dtypes: all}
  - {inputs: [[0, nan]], gives: true, dtypes: float}
  - {inputs: [[0, -0]], gives: false, dtypes: float}
