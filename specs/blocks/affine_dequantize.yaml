format: 2
name: affine_dequantize
summary: scale * code + bias, for MLX's affine groups as `affine_quantize` makes them.
inputs:
  packed: {axes: ... words, dtype: uint32, usually: floor(0x1p32 * random)}
  scales: {axes: ... groups, usually: (1 - 2 * (random < 0.5)) * (1 if exact else 0.02 + 0.1 * random)}
  biases: {axes: ... groups, usually: floor(9 * random) - 4 if exact else 2 * random - 1}
params:
  group_size: {type: int, default: 64, choices: [32, 64, 128]}
  bits: {type: int, default: 4, choices: [2, 3, 4, 5, 6, 8]}
dtypes: [half, float32]
notes: The result has the dtype of the scales, and a kernel may round the product to it.
empty: defined
requires:
  words * 32 % (bits * group_size) == 0: packed has {words} words in a row, which is not a whole number of groups
  groups == length // group_size: scales and biases have {groups} in a row, not one for each group of the {length} elements of packed
sizes:
  length: words * 32 // bits
  groups: length // group_size
let:
  word: length * bits // 32
  shift: length * bits % 32
  # A code of 3, 5 or 6 bits may end in the low byte of the next word.
  overhang: (at(packed, words=word + 1, outside=0) & 255) << 32 - shift
  code: (at(packed, words=word) >> shift | overhang) & (1 << bits) - 1
  scale: at(scales, groups=length // group_size)
  bias: at(biases, groups=length // group_size)
outputs:
  y: {axes: ... length, reference: stored(scale * code) + bias}
examples:
  - inputs: [[3435973360, 3435973836, 3435973836, 3435973836], [-0.5], [6]]
    params: {group_size: 32}
    gives: [6, -1.5, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
  - inputs: [[3221225473, 1, 2684354560], [1], [0]]
    params: {group_size: 32, bits: 3}
    gives: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5]
    note: The eleventh code lies in two words.
benchmarks:
  Llama-3-8B projection: {shapes: {packed: [4096, 512]}}
