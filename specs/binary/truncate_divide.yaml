format: 1
name: truncate_divide
summary: The quotient of integers, rounded towards zero.
aliases: [trunc_divide, truncdiv]
inputs: [x1, x2]
dtypes: [integer]
notes: This is the division of C, OpenCL and Arm NN. Its remainder is fmod.
reference: (x1 - fmod(x1, x2)) // x2
points: [7]
edge_cases:
  - {at: [-7, 2], gives: -3, dtypes: signed}
  - {at: [7, -2], gives: -3, dtypes: signed}
  - {at: [MIN, -1], gives: MIN, dtypes: signed, note: wraps around}
  - {when: "x2 == 0", undefined: true, note: "any value or an exception, but no crash"}
