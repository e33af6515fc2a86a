format: 2
name: dequantize_per_channel
summary: (x - zero_point) * scale in float32, with a scale and a zero point for each position along an axis.
inputs:
  x: ... channels@axis
  scale: {axes: channels, dtype: float32, broadcasts: channels, usually: exp2(6 * random - 6)}
  zero_point: {axes: channels, dtype: int64, optional: true, default: 0, broadcasts: channels, usually: MIN + floor((MAX - MIN + 1) * random) if EPS == 1 else 0}
params:
  axis: {type: axis, default: 1}
dtypes: [uint8, int8, int16, small_float]
notes: It is ONNX's DequantizeLinear along an axis. A zero point past the range of the dtype gives any result.
outputs:
  y: {axes: ... channels@axis, dtype: float32, reference: (x - zero_point) * scale if MIN <= zero_point <= MAX else undefined}
examples:
  - {inputs: [[[0, 3], [4, 6]], [0.5, 2], [1, 3]], gives: [[-0.5, 0], [1.5, 6]], dtypes: any}
benchmarks:
  Llama-3-8B projection: {shapes: {x: [4096, 4096]}, params: {axis: 0}}
