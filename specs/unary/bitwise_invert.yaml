format: 1
name: bitwise_invert
summary: Each bit flipped.
aliases: [invert, bitwise_not]
dtypes: [bool, integer]
reference:
  bool: not x
  integer: "~x"
edge_cases:
  - {at: 0, gives: -1, dtypes: signed}
  - {at: 0, gives: MAX, dtypes: unsigned}
