format: 1
known:
- backend: kernels.py
  op: expm1
  dtypes: float32
  rules: accuracy
  inputs: [ordinary]
  max_ulp: 5891.1
  reason: the error is 3927 ULP, and the bound is 3
  witness:
    inputs:
    - ['0.00026401863']
    params: {}
- backend: kernels.py
  op: expm1
  dtypes: float32
  rules: accuracy
  inputs: [tiny]
  reason: the error is 1.824e+07 ULP, and the bound is 3; only on small magnitudes
  witness:
    inputs:
    - ['1.0878789e-07']
    params: {}
- backend: kernels.py
  op: expm1
  dtypes: float32
  rules: zero-sign
  inputs: [zero]
  reason: 'a zero has the wrong sign (edge case: at -0); only on zeros'
  witness:
    inputs:
    - ['-0.0']
    params: {}
- backend: kernels.py
  op: expm1
  dtypes: float32
  rules: accuracy
  inputs: [subnormal]
  reason: the error is 8.389e+06 ULP, and the bound is 3; only on subnormals
  witness:
    inputs:
    - ['-1.1754942e-38']
    params: {}
