format: 1
differences:
  - ops: [all, any]
    dtypes: uint8
    says: all and any of uint8 give uint8
    source: the notes in the docstrings of torch.all and torch.any
    spec: {result: same}
  - ops: [sum, prod, cumsum, cumprod]
    dtypes: unsigned
    says: unsigned integers are summed and multiplied as int64
    source: the promotion of integers to kLong in ATen's get_dtype_from_self
    spec: {result: int64}
  - ops: [soft_relu]
    says: softplus is x itself above its threshold of 20
    source: the docstring of torch.nn.functional.softplus
    spec:
      edge_cases:
        - {when: x > 20, gives: x}
