format: 2
name: ggml_dequantize
summary: The float32 values of ggml's blocks, which lie along the last axis as `ggml_quantize` makes them.
inputs:
  packed:
    axes: ... bytes
    # Any codes, under a scale of either sign from 1/64 to 1/2, or of 1 or 2 where sums are to be exact.
    usually: >-
      floor(256 * random) if position % (34 if format == 'q8_0' else 18) > 1
      else (0 if exact else floor(256 * random)) if position % 2 == 0
      else 128 * (random < 0.5) + (60 + 4 * (random < 0.5) if exact else 36 + floor(20 * random))
params:
  format: {type: choice, choices: [q8_0, q4_0]}
dtypes: [uint8]
empty: defined
requires:
  format != 'q8_0' or bytes % 34 == 0: packed has {bytes} bytes in a row, which is not a whole number of blocks of 34
  format != 'q4_0' or bytes % 18 == 0: packed has {bytes} bytes in a row, which is not a whole number of blocks of 18
sizes:
  length: bytes // (34 if format == 'q8_0' else 18) * 32
let:
  start: length // 32 * (34 if format == 'q8_0' else 18)
  scale: float16_value(at(packed, bytes=start) | at(packed, bytes=start + 1) << 8)
  byte: at(packed, bytes=start + 2 + length % (32 if format == 'q8_0' else 16))
  signed_byte: (byte ^ 128) - 128
  nibble: byte & 15 if length % 32 < 16 else byte >> 4
outputs:
  y: {axes: ... length, dtype: float32, reference: "scale * (signed_byte if format == 'q8_0' else nibble - 8)"}
examples:
  - inputs: [[0, 60, 127, 253, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]
    params: {format: q8_0}
    gives: [127, -3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
  - inputs: [[0, 64, 176, 137, 143, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136]]
    params: {format: q4_0}
    gives: [-16, 2, 14, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
benchmarks:
  Llama-3-8B projection: {shapes: {packed: [4096, 2304]}, params: {format: q4_0}}
