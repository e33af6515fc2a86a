format: 2
name: affine_quantize
summary: The last axis as MLX's affine groups, in which a code stands for scale * code + bias.
inputs:
  x: ... length
params:
  group_size: {type: int, default: 64, choices: [32, 64, 128]}
  bits: {type: int, default: 4, choices: [2, 3, 4, 5, 6, 8]}
dtypes: [half, float32]
notes:
  - The codes of a row are one run of bits, from the low end of each uint32 word.
  - >-
    As in MLX, the bias is the end of the group's range that has the greater magnitude, and the scale is adjusted so
    that zero has a code. So the scale is negative where that end is the upper one.
  - Codes come from the unrounded scale. A word near a tie is not judged, nor is a group that is not finite.
empty: defined
requires:
  length % group_size == 0: x has {length} elements along its last axis, which is not a whole number of groups of {within}
sizes:
  groups: length // group_size
  within: group_size
  words: length * bits // 32
  # The codes that may have bits in one word.
  slots: 31 // bits + 2
let:
  group: at(x, length=groups * group_size + within)
  low: min(group, within)
  high: max(group, within)
  is_finite: isfinite(low) and isfinite(high)
  top: (1 << bits) - 1
  gap: maximum((high - low) / top, 1e-7)
  edge: low if abs(low) > abs(high) else high
  first_scale: gap if abs(low) > abs(high) else -gap
  steps_to_zero: round(edge / first_scale)
  scale: first_scale if steps_to_zero == 0 else edge / steps_to_zero
  bias: 0 if steps_to_zero == 0 else edge
  code: integer(clip(round((group - bias) / scale), 0, top)) if is_finite else undefined
  element: words * 32 // bits + slots
  # A code that began in the word before has a negative offset, so each is shifted a byte too far and then back.
  offset: minimum(element * bits - words * 32, 32)
  placed: at(code, groups=element // group_size, within=element % group_size) << offset + 8 >> 8
outputs:
  packed: {axes: ... words, dtype: uint32, reference: "sum(placed & 0xFFFFFFFF if offset < 32 else 0, slots)"}
  scales: {axes: ... groups, reference: scale if is_finite else undefined}
  biases: {axes: ... groups, reference: bias if is_finite else undefined}
examples:
  - inputs: [[6, -1.5, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]
    params: {group_size: 32}
    gives: [[3435973360, 3435973836, 3435973836, 3435973836], [-0.5], [6]]
benchmarks:
  Llama-3-8B projection: {shapes: {x: [4096, 4096]}}
