format: 2
name: ggml_matmul
summary: x @ w.T, where each row of w is packed into ggml's blocks as `ggml_quantize` makes them.
inputs:
  x: ... length
  packed:
    axes: rows bytes
    dtype: uint8
    # Any codes, under a scale of either sign from 1/64 to 1/2, or of 1 or 2 where sums are to be exact.
    usually: >-
      floor(256 * random) if position % (34 if format == 'q8_0' else 18) > 1
      else (0 if exact else floor(256 * random)) if position % 2 == 0
      else 128 * (random < 0.5) + (60 + 4 * (random < 0.5) if exact else 36 + floor(20 * random))
params:
  format: {type: choice, choices: [q8_0, q4_0]}
dtypes: [half, float32]
notes:
  - >-
    A kernel may round the weights to the dtype of x, or scale the sum of each block. So a result is not judged where
    a scale is infinite, or where x has a finite element past 1e25.
  - A Q4_0 kernel may take the offset of 8 out of the sum.
  - x is used as it is. ggml's CPU backend first quantises it, and that error must be declared, as `atol` or `rtol`.
empty: defined
requires:
  length % 32 == 0: x has {length} elements along its last axis, which is not a whole number of blocks of 32
  format != 'q8_0' or bytes == length // 32 * 34: packed has {bytes} bytes in a row, not 34 for each 32 of the {length} elements of x
  format != 'q4_0' or bytes == length // 32 * 18: packed has {bytes} bytes in a row, not 18 for each 32 of the {length} elements of x
sizes:
  bytes: length // 32 * (34 if format == 'q8_0' else 18)
let:
  start: length // 32 * (34 if format == 'q8_0' else 18)
  scale: float16_value(at(packed, bytes=start) | at(packed, bytes=start + 1) << 8)
  byte: at(packed, bytes=start + 2 + length % (32 if format == 'q8_0' else 16))
  signed_byte: (byte ^ 128) - 128
  nibble: byte & 15 if length % 32 < 16 else byte >> 4
  weight: undefined if isinf(scale) else stored(scale * signed_byte if format == 'q8_0' else scale * nibble - scale * 8)
  is_huge: any(1e25 < abs(x) < inf, length)
outputs:
  y: {axes: ... rows, reference: "undefined if is_huge else sum(x * weight, length)"}
examples:
  - inputs: [[1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [[0, 64, 176, 137, 143, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136, 136]]]
    params: {format: q4_0}
    gives: [54]
benchmarks:
  Llama-3-8B decode: {shapes: {x: [1, 4096], packed: [4096, 2304]}, params: {format: q4_0}}
  Llama-3-8B prefill: {shapes: {x: [512, 4096], packed: [4096, 2304]}, params: {format: q4_0}}
