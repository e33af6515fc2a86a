format: 1
name: bitwise_right_shift
summary: x1 >> x2, filling with the sign.
aliases: [right_shift]
inputs:
  - x1
  - {name: x2, domain: [0, BITS + 1]}
dtypes: [integer]
reference: x1 >> x2
points: [BITS, 32, 64, 256]
edge_cases:
  - {when: "x2 < 0", undefined: true, dtypes: signed}
  - {when: "x2 >= BITS", gives: "-1 if x1 < 0 else 0", note: every bit is shifted out}
