format: 1
summary: For model kernels. On ordinary inputs, no worse than the op's textbook formula in its dtype.
textbook: true
ordinary_inputs: true
flush_to_zero: true
signed_zeros: false
