format: 2
name: topk
family: ordering
aliases: [top_k]
summary: The k greatest elements of each line, or the k least, and their positions.
inputs: {x: "... line@axis"}
params:
  k: {type: int, minimum: 0, tries: [1, 2, 3, 4, 5, 8, 16, 50, 130, 1025]}
  axis: {type: axis, default: -1}
  largest: {type: bool, default: true}
  sorted: {type: bool, default: true, note: "If false, the k results may come in any order."}
  stable: {type: bool, default: false, note: "If true, the lower position wins a tie, as in ONNX."}
dtypes: [bool, real]
sizes: {top: k}
requires:
  k <= line: "k is {top}, but x has only {line} elements along the axis"
empty: defined
let:
  order: argsort(x, line, descending=largest, stable=stable, unordered=0 if sorted else k)
outputs:
  values:
    axes: "... top@axis"
    reference: at(sort(x, line, descending=largest), line=top) if sorted else at(x, line=at(order, line=top))
  indices: {axes: "... top@axis", dtype: int64, reference: "at(order, line=top)"}
bound: exact
bound_source: The result is one of the inputs.
notes:
  - NaN of either sign is greater than any number. All NaNs are tied, and so are the two zeros.
  - Unless `stable`, any of the tied elements may be chosen, each at most once. The values are those at the positions.
examples:
  - {inputs: [[1, 5, 3, 4]], params: {k: 2}, gives: [[5, 4], [1, 3]], dtypes: real}
  - {inputs: [[2, 1, 2, 1]], params: {k: 3, largest: false, stable: true}, gives: [[1, 1, 2], [1, 3, 0]], dtypes: real}
  - {inputs: [[1, nan, inf]], params: {k: 2}, gives: [[nan, inf], [1, 2]], dtypes: float}
  - {inputs: [[-inf, 1, -inf]], params: {k: 3}, gives: [[1, -inf, -inf], [1, 0, 2]], dtypes: float}
  - {inputs: [[1, 0]], params: {k: 0}, gives: [[], []]}
benchmarks:
  sampling: {shapes: {x: [8, 128256]}, params: {k: 50}}
  routing: {shapes: {x: [4096, 64]}, params: {k: 8}}
