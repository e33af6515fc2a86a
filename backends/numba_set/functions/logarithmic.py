"""log and its relatives: x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from collections.abc import Callable

from backends.expressions import coefficients as c
from backends.expressions.real_ops import copysign, isfinite, sqrt, trunc
from backends.expressions.values import Value, fma, polynomial, where
from backends.numba_set.functions.exponential import LN2, exp2_short
from backends.numba_set.lanes import lane_by_lane, rarely
from conformance.spec.dtypes import FLOAT32, UINT64


def _split(x: Value) -> tuple[Value, Value]:
    """k and f, for a positive normal x."""
    shift, root_half = x.format.precision - 1, x.like(math.sqrt(0.5)).bits
    offset = x.bits - root_half
    fraction = ((offset & ((1 << shift) - 1)) + root_half).view(x.dtype) - 1
    if x.dtype == FLOAT32:
        return (offset >> shift).to(FLOAT32), fraction
    # AVX2 can neither shift a signed int64 nor convert one, so the exponent is set into a float's low bits.
    biased = (offset + (1024 << shift)).view(UINT64) >> shift
    return (biased | x.like(2.0**52).view(UINT64)).view(x.dtype) - (2.0**52 + 1024), fraction


def _everywhere(x: Value, core: Callable[[Value, Value], Value], at_infinity: float = math.inf) -> Value:
    """Extends a logarithm of k and f to subnormals, zero, negatives, infinity and NaN."""
    form = x.format

    def unusual() -> Value:
        exponent, fraction = _split(x * 2.0**form.precision)
        subnormal = core(exponent - form.precision, fraction)
        return where(x == math.inf, at_infinity, where(x > 0, subnormal, where(x == 0, -math.inf, x.like(math.nan))))

    return rarely(~((x >= form.tiny) & (x <= form.max)), core(*_split(x)), unusual)


def log_32(x: Value) -> Value:
    def core(k: Value, f: Value) -> Value:
        # The first part of ln 2 has so few bits that its product with k is exact.
        high = 0.693145751953125
        small = fma(f * f, polynomial(f, (-0.5, *c.LOG_32)), k * (LN2 - high))
        return fma(k, high, f + small)

    return _everywhere(x, core)


def log_64(x: Value) -> Value:
    def core(k: Value, f: Value) -> Value:
        s, half_square = f / (f + 2), f * f * 0.5
        rest = s * fma(s * s, polynomial(s * s, [2 * term for term in c.ATANH_64]), half_square)
        return fma(k, c.LN2_PARTS[0], f - (half_square - fma(k, c.LN2_PARTS[1], rest)))

    return _everywhere(x, core)


def _short_core(k: Value, f: Value, base: float = math.e) -> Value:
    """log(1 + f) is 2 atanh(f / (2 + f))."""
    s, scale = f / (f + 2), 1 / math.log(base)
    return fma(k, LN2 * scale, s * polynomial(s * s, [2 * scale * term for term in (1, *c.ATANH_SHORT)]))


def log_of_normal(x: Value) -> Value:
    """As `log_short`, for a positive normal x."""
    return _short_core(*_split(x))


def log_short(x: Value) -> Value:
    return _everywhere(x, _short_core)


def log2_short(x: Value) -> Value:
    return _everywhere(x, lambda k, f: _short_core(k, f, 2))


def log10_short(x: Value) -> Value:
    return _everywhere(x, lambda k, f: _short_core(k, f, 10))


def log1p_short(x: Value) -> Value:
    return copysign(_everywhere(x + 1, lambda k, f: _short_core(k, where(k == 0, x, f))), x)


log2_half, log10_half, log1p_half = log2_short, log10_short, log1p_short


def asinh_short(x: Value) -> Value:
    size = abs(x)
    return copysign(where(size < 2.0**-16, size, log_short(size + sqrt(fma(x, x, 1)))), x)


def acosh_short(x: Value) -> Value:
    return log_short(x + sqrt(where(x < 1, math.nan, fma(x, x, -1))))


def atanh_short(x: Value) -> Value:
    return where(abs(x) < 2.0**-16, x, log_short((1 + x) / (1 - x)) * 0.5)


def pow_short(x: Value, y: Value) -> Value:
    size = exp2_short(y * _short_core(*_split(abs(x)), 2))

    def unusual() -> Value:
        whole = trunc(y) == y
        signed = where(whole, where(trunc(y * 0.5) == y * 0.5, size, -size), math.nan)
        return rarely(~(isfinite(x) & isfinite(y)) | (x == 0), signed, lambda: lane_by_lane("pow", x, y))

    return rarely(~((x > 0) & isfinite(x) & isfinite(y)), size, unusual)
