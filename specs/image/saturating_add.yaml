format: 1
name: saturating_add
summary: x1 + x2, limited to the dtype's range.
inputs: [x1, x2]
dtypes: [integer]
reference: clip(x1 + x2, MIN, MAX)
examples:
  - {inputs: [[200, 1], [100, 2]], gives: [255, 3], dtypes: uint8}
  - {inputs: [[-100, 100], [-100, 100]], gives: [-128, 127], dtypes: int8}
