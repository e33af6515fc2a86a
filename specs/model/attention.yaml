format: 2
name: attention
summary: softmax(q k^T * scale + mask) v, for each head.
aliases: [scaled_dot_product_attention, sdpa]
inputs:
  q: batch heads queries width
  k: batch kv_heads keys width
  v: batch kv_heads keys value_width
  mask: {axes: batch heads queries keys, broadcasts: batch heads queries keys, mask: true, optional: true, default: 0}
params:
  scale: {default: null, tries: [1, 0.3, 0.125], note: By default it is 1 / sqrt(width).}
  causal: {type: bool, default: false, note: A query sees the keys up to its own position.}
  alignment: {type: choice, default: top_left, choices: [top_left, bottom_right], note: "The first query is at the first key, as in PyTorch, or the last is at the last, as in FlashAttention."}
dtypes: [float]
notes:
  - Each head of k and v serves a run of heads of q. A mask of bools keeps the keys where it is true.
  - A query that sees no key gives zeros. A hidden key or value that is not finite may or may not leak.
  - The weights may be rounded to the dtype before they meet v, as flash attention does.
requires:
  kv_heads > 0 and heads % kv_heads == 0: q has {heads} heads, which is not a multiple of the {kv_heads} of k and v
  width > 0: q and k have no width
let:
  group: heads // (size(heads) // size(kv_heads))
  values: at(v, kv_heads=group)
  scores: sum(q * at(k, kv_heads=group), width) * (scale if given(scale) else rsqrt(size(width)))
  in_time: not causal or keys <= queries + (size(keys) - size(queries) if alignment == 'bottom_right' else 0)
  seen: in_time and mask != -inf
  weights: stored(softmax((scores if in_time else -inf) + mask, keys))
  leaks: not all(seen or isfinite(scores), keys) or not (all(seen, keys) or all(isfinite(values), keys))
  unseeing: 0
outputs:
  y:
    axes: batch heads queries value_width
    reference: undefined if leaks else sum(weights * values, keys) if any(seen, keys) else unseeing
bound: {half: 1.5, float: 1}
bound_source: The last rounding. In a half type, the weights' sum may be that of the rounded weights. The rest is derived.
examples:
  - {inputs: [[[[[0]]]], [[[[1], [2]]]], [[[[2], [4]]]]], gives: [[[[3]]]]}
  - {inputs: [[[[[0]]]], [[[[1], [2]]]], [[[[2], [4]]]]], params: {causal: true}, gives: [[[[2]]]]}
  - {inputs: [[[[[0], [0]]]], [[[[1]]]], [[[[2]]]]], params: {causal: true, alignment: bottom_right}, gives: [[[[0], [2]]]]}
  - {inputs: [[[[[0]]]], [[[[1], [2]]]], [[[[2], [4]]]], [-inf, 0]], gives: [[[[4]]]]}
benchmarks:
  BERT-base: {shapes: {q: [1, 12, 512, 64], k: [1, 12, 512, 64], v: [1, 12, 512, 64]}}
  Llama-3-8B prefill: {shapes: {q: [1, 32, 512, 128], k: [1, 8, 512, 128], v: [1, 8, 512, 128]}, params: {causal: true}}
  Llama-3-8B decode: {shapes: {q: [1, 32, 1, 128], k: [1, 8, 4096, 128], v: [1, 8, 4096, 128]}}
