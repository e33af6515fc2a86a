format: 1
name: dequantize
summary: (x - zero_point) * scale, in float32.
aliases: [dequantise, DequantizeLinear]
dtypes: [uint8, int8, int16]
result: float32
quantized: x
reference: x
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
examples:
  - {inputs: [[0, 3, 255]], params: {scale: 0.5, zero_point: 3}, gives: [-1.5, 0, 126], dtypes: uint8}
