format: 1
summary: For fast-math builds. Subnormals may be flushed, zeros have either sign, and 11 bits of float32 are right.
flush_to_zero: true
signed_zeros: false
min_bound: {half: 4, float: 8192, complex: 8192}
# OpenCL's table for -cl-unsafe-math-optimizations, wherever it allows more than 8,192 ULP. Where it lets an op be
# derived from log or exp, the figure is their error (2^-21, or 3 ULP near one) with room for the other roundings.
float32_errors:
  reciprocal: inf if 2**126 < abs(x) < inf else 0
  divide: &quotient inf if 0 < abs(x1) < 2**-62 or 0 < abs(x2) < 2**-62 or 2**62 < abs(x1) < inf or 2**62 < abs(x2) < inf else 0
  atan2: *quotient
  sin: &wave 2**-11 if abs(x) <= pi else inf if isfinite(x) else 0
  cos: *wave
  tan: 2**-9 / cos(x)**2 if abs(x) <= pi and abs(cos(x)) > 2**-10 else inf if isfinite(x) else 0
  log: &logarithm 2**-21 if 0.5 <= x <= 2 else 0
  log2: *logarithm
  log10: *logarithm
  log1p: 2**-20
  expm1: 2**-20
  cosh: inf if abs(x) > 88 else 0
  sinh: inf if abs(x) > 88 else 2**-20 if abs(x) >= 2**-10 else 0
  tanh: 2**-20 if abs(x) >= 2**-10 else 0
  atanh: inf if abs(x) >= 1 else 2**-20 if abs(x) >= 2**-10 else 0
  # x * x overflows, and for a negative x the sum under the logarithm cancels.
  acosh: inf if 2**63 < abs(x) < inf else 2**-20
  asinh: inf if x < -512 or 2**63 < x < inf else 2**-19 * (1 + minimum(x, 0)**2)
  pow: >-
    inf if x1 == 0 or (x1 < 0 and (x2 != floor(x2) or abs(x2) > 2**24))
    else 0 if not 0.5 <= abs(x1) <= 2 else inf if 2**20 < abs(x2) < inf else abs(x1)**x2 * abs(x2) * 2**-21
