format: 1
name: saturating_subtract
summary: x1 - x2, limited to the dtype's range.
inputs: [x1, x2]
dtypes: [integer]
reference: clip(x1 - x2, MIN, MAX)
examples:
  - {inputs: [[1, 5], [2, 3]], gives: [0, 2], dtypes: uint8}
  - {inputs: [[-100, 0], [100, -128]], gives: [-128, 127], dtypes: int8}
