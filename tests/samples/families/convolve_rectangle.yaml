format: 1
name: convolve_rectangle
family: filter
summary: An 8-bit image filtered by a matrix of 3, 5, 7 or 9 rows and columns.
inputs:
  - image
  - {name: matrix, dtype: int16}
params:
  scale: {type: int, default: 1, minimum: 1, maximum: 2147483647, tries: [16, 9, 255, 40000]}
  dtype: {type: dtype, default: uint8, choices: [uint8, int16]}
dtypes: [uint8]
result: param
notes:
  - The matrix is centred on each pixel and is not flipped. The sum is divided by scale, truncated and saturated.
  - With an undefined border, a pixel whose window leaves the image has any value.
reference: correlate(image, matrix)
examples:
  - {inputs: [[[1, 2]], [[0, 0, 0], [0, 0, 3], [0, 0, 0]]], gives: [[6, 6]], dtypes: uint8}
  - {inputs: [[[1, 2]], [[0, 0, 0], [0, 0, -3], [0, 0, 0]]], params: {border: constant, border_value: 5, scale: 4, dtype: int16}, gives: [[-1, -3]], dtypes: uint8}
