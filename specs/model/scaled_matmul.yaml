format: 2
name: scaled_matmul
summary: (x1 * x1_scale) @ (x2 * x2_scale), with a scale for each row of x1 and each column of x2.
inputs:
  x1: {axes: ... rows inner, broadcasts: ...}
  x2: {axes: ... inner columns, broadcasts: ...}
  x1_scale:
    axes: ... rows x1_inner
    dtype: float32
    optional: true
    default: 1
    broadcasts: ... rows x1_inner
    usually: 1 + (random < 0.5) if exact else exp2(6 * random - 5)
  x2_scale:
    axes: ... x2_inner columns
    dtype: float32
    optional: true
    default: 1
    broadcasts: ... x2_inner columns
    usually: 1 + (random < 0.5) if exact else exp2(6 * random - 5)
params:
  dtype: {type: dtype, default: float32, choices: [float32, bfloat16, float16]}
dtypes: [small_float, int8, half, float32]
notes:
  - The scales broadcast against their operands, so they have the shapes (rows, 1) and (1, columns), or are scalars.
  - The operands may differ in dtype, as float8_e4m3fn and float8_e5m2 or bfloat16 and int8 do.
  - >-
    A kernel may scale the operands or the sum. So a result is not judged where a scale is infinite, or where a scale
    or an element that is not zero has a finite magnitude outside 1e-9 to 1e9.
empty: defined
requires:
  x1_inner == 1: x1_scale has one scale for each row of x1, so its last axis must have size 1, not {x1_inner}
  x2_inner == 1: x2_scale has one scale for each column of x2, so its last axis but one must have size 1, not {x2_inner}
sizes: {x1_inner: 1, x2_inner: 1}
let:
  row_scale: at(x1_scale, x1_inner=0)
  column_scale: at(x2_scale, x2_inner=0)
  is_extreme_row: 0 < abs(row_scale) < 1e-9 or abs(row_scale) > 1e9 or any(0 < abs(x1) < 1e-9 or 1e9 < abs(x1) < inf, inner)
  is_extreme_column: >-
    0 < abs(column_scale) < 1e-9 or abs(column_scale) > 1e9 or any(0 < abs(x2) < 1e-9 or 1e9 < abs(x2) < inf, inner)
  total: sum(astype(x1, dtype='float32') * row_scale * astype(x2, dtype='float32') * column_scale, inner)
outputs:
  y: {axes: ... rows columns, dtype: param, reference: undefined if is_extreme_row or is_extreme_column else total}
examples:
  - {inputs: [[[1, 2], [3, 4]], [[1, 0], [2, 6]], [[1], [0.5]], [[2, 0.25]]], gives: [[10, 3], [11, 3]], dtypes: any}
  - {inputs: [[[100, 100]], [[100], [100]]], gives: [[20000]], dtypes: int8}
benchmarks:
  Llama-3-8B prefill: {shapes: {x1: [512, 4096], x2: [4096, 4096]}}
