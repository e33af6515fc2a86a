format: 2
name: mx_matmul
summary: x @ w.T, where each row of w is in an MX format as `mx_quantize` makes it.
inputs:
  x: ... length
  packed:
    axes: rows bytes
    dtype: uint8
    # Any codes but those of NaN and the infinities. Where sums are to be exact, those of 1, 2 and 4 with either sign.
    usually: >-
      (34 + 2 * floor(3 * random) + 8 * (random < 0.5) + 32 * floor(3 * random) + 128 * (random < 0.5) if exact else floor(256 * random))
      if format == 'e2m1' else 128 * (random < 0.5) + (
        (56 + 8 * floor(3 * random) if exact else floor(127 * random)) if format == 'e4m3'
        else 60 + 4 * floor(3 * random) if exact else floor(124 * random))
  scales:
    axes: rows blocks
    dtype: uint8
    usually: 127 + (random < 0.5) if exact else (110 if format == 'e5m2' else 119) + floor(6 * random)
params:
  format: {type: choice, choices: [e4m3, e5m2, e2m1]}
dtypes: [half, float32]
notes:
  - >-
    A kernel may round the weights to the dtype of x, or scale the sum of each block. So a result is not judged where
    x has a finite element past 1e25.
empty: defined
requires:
  length % 32 == 0: x has {length} elements along its last axis, which is not a whole number of blocks of 32
  bytes == (length // 2 if format == 'e2m1' else length): packed has {bytes} bytes in a row, which do not hold the {length} elements of x
  blocks == length // 32: scales has {blocks} in a row, not one for each 32 of the {length} elements of x
sizes:
  bytes: length // 2 if format == 'e2m1' else length
  blocks: length // 32
let:
  scale: e8m0_value(at(scales, blocks=length // 32))
  byte: at(packed, bytes=length // 2 if format == 'e2m1' else length)
  element: >-
    e4m3_value(byte) if format == 'e4m3' else e5m2_value(byte) if format == 'e5m2'
    else e2m1_value(byte & 15 if length % 2 == 0 else byte >> 4)
  weight: stored(element * scale)
  is_huge: any(1e25 < abs(x) < inf, length)
outputs:
  y: {axes: ... rows, reference: "undefined if is_huge else sum(x * weight, length)"}
examples:
  - inputs: [[1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [[39, 74, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]], [[128]]]
    params: {format: e2m1}
    gives: [26]
benchmarks:
  Llama-3-8B decode: {shapes: {x: [1, 4096], packed: [4096, 2048]}, params: {format: e2m1}}
  Llama-3-8B prefill: {shapes: {x: [512, 4096], packed: [4096, 2048]}, params: {format: e2m1}}
