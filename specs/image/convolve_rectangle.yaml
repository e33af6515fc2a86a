format: 2
name: convolve_rectangle
family: filter
summary: An 8-bit image filtered by a matrix of 3, 5, 7 or 9 rows and columns.
inputs:
  image: height width
  matrix: {axes: down across, dtype: int16}
params:
  border: {type: choice, default: replicate, choices: [replicate, constant, undefined]}
  border_value: {type: int, default: 0, minimum: 0, maximum: 255, tries: [255, 37]}
  scale: {type: int, default: 1, minimum: 1, maximum: 2147483647, tries: [16, 9, 255, 40000]}
  dtype: {type: dtype, default: uint8, choices: [uint8, int16]}
dtypes: [uint8]
result: param
notes:
  - The matrix is centred on each pixel and is not flipped. The sum is divided by scale, truncated and saturated.
  - With an undefined border, a pixel whose window leaves the image has any value.
requires:
  height * width > 0: "the output would be empty: image is {height}×{width}"
  3 <= down <= 9 and 3 <= across <= 9 and down * across % 2 == 1: matrix must have 3, 5, 7 or 9 rows and columns, but is {down}×{across}
let:
  row: height + down - size(down) // 2
  column: width + across - size(across) // 2
  replicated: at(image, height=clip(row, 0, size(height) - 1), width=clip(column, 0, size(width) - 1))
  padded: at(image, height=row, width=column, outside=border_value if border == 'constant' else undefined)
  total: sum((replicated if border == 'replicate' else padded) * matrix, down, across)
outputs:
  y: {axes: height width, reference: "saturate(sign(total) * (abs(total) // scale), dtype)"}
examples:
  - {inputs: [[[1, 2]], [[0, 0, 0], [0, 0, 3], [0, 0, 0]]], gives: [[6, 6]], dtypes: uint8}
  - {inputs: [[[1, 2]], [[0, 0, 0], [0, 0, -3], [0, 0, 0]]], params: {border: constant, border_value: 5, scale: 4, dtype: int16}, gives: [[-1, -3]], dtypes: uint8}
benchmarks:
  1080p 3×3: {shapes: {image: [1080, 1920], matrix: [3, 3]}, params: {scale: 4096}}
  1080p 5×5: {shapes: {image: [1080, 1920], matrix: [5, 5]}, params: {scale: 4096}}
  1080p 9×9: {shapes: {image: [1080, 1920], matrix: [9, 9]}, params: {scale: 4096}}
