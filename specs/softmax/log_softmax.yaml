format: 2
name: log_softmax
family: softmax
summary: The logarithm of softmax, without underflow on the way.
aliases: [logsoftmax]
inputs: {x: "... line@axis"}
params:
  axis: {type: axis, default: -1}
  beta: {default: 1, tries: [0.5, 2, 0.3, -1.5]}
dtypes: [float]
notes: A line that holds a NaN is all NaN. One whose greatest beta * x is infinite is undefined.
empty: defined
outputs:
  y: {axes: "... line@axis", reference: "log_softmax(beta * x, line)"}
bound: {half: 2, float: 4}
bound_source: OpenCL's limits for exp and log, plus the error of any order of accumulation, computed from the input.
examples:
  - {inputs: [[0, -1000]], gives: [0, -1000], dtypes: float}
  - {inputs: [[-inf, 5]], gives: [-inf, 0], dtypes: float}
  - {inputs: [[1, nan]], gives: [nan, nan], dtypes: float}
