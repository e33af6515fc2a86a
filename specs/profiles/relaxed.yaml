format: 1
summary: For fast-math builds. Subnormals may be flushed, zeros have either sign, and 11 bits of float32 are right.
flush_to_zero: true
signed_zeros: false
min_bound: {half: 4, float: 8192, complex: 8192}
