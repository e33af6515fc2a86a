format: 1
extends: mlx
differences:
  - dtypes: [bfloat16, float32, complex64]
    says: on Metal, subnormal numbers may be flushed to zero
    source: ml-explore/mlx issue 4205
    flush_to_zero: true
