"""log and its relatives: x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""

import math
from collections.abc import Callable

from backends.expressions import coefficients as c
from backends.expressions.real_ops import copysign, isfinite, trunc
from backends.expressions.values import Value, fma, polynomial, where
from backends.numba_set.functions.compensated import exact_fma, exact_sum, float32_parts, or_in_float64
from backends.numba_set.functions.exponential import LN2, LN2_SHORT, exp2_short, nearest_integer, scaled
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


def _core_32(k: Value, f: Value, rest: Value) -> Value:
    return fma(k, LN2_SHORT[0], f + fma(f * f, polynomial(f, (-0.5, *c.LOG_32)), rest))


def log_32(x: Value) -> Value:
    return _everywhere(x, lambda k, f: _core_32(k, f, k * LN2_SHORT[1]))


def log_plus(x: Value, small: Value) -> Value:
    """log(x) + small, for a positive normal float32."""
    k, f = _split(x)
    return _core_32(k, f, fma(k, LN2_SHORT[1], small))


def log1p_32(x: Value) -> Value:
    total, lost = exact_sum(1, x)
    result = where(abs(x) < 2.0**-13, fma(x * -0.5, x, x), log_plus(total, lost / total))
    return or_in_float64((x > -1) & (x < math.inf), result, log1p_short, x)


def log2_32(x: Value) -> Value:
    return _everywhere(x, lambda k, f: k + fma(f, 1 / LN2, f * polynomial(f, c.LOG2_32)))


def log10_32(x: Value) -> Value:
    def core(k: Value, f: Value) -> Value:
        of_two = float32_parts(math.log10(2), 15)
        return fma(k, of_two[0], fma(f, 1 / math.log(10), fma(f, polynomial(f, c.LOG10_32), k * of_two[1])))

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


def pow_short(x: Value, y: Value) -> Value:
    size = exp2_short(y * _short_core(*_split(abs(x)), 2))

    def unusual() -> Value:
        whole = trunc(y) == y
        signed = where(whole, where(trunc(y * 0.5) == y * 0.5, size, -size), math.nan)
        return rarely(~(isfinite(x) & isfinite(y)) | (x == 0), signed, lambda: lane_by_lane("pow", x, y))

    return rarely(~((x > 0) & isfinite(x) & isfinite(y)), size, unusual)


def _log2_parts(x: Value) -> tuple[Value, Value]:
    """A leading part and a rest, whose sum is within 2e-9 of log2(x), for a positive normal float32."""
    k, f = _split(x)
    s, slope = f / (f + 2), float32_parts(2 / LN2)
    square, (leading, lost) = s * s, exact_fma(s, s.like(slope[0]), k)
    lost = fma(fma(-s, f, fma(s, -2, f)), fma(s, -1 / LN2, 1 / LN2), lost)
    return leading, fma(s, polynomial(square, (slope[1], *(2 / LN2 * term for term in c.ATANH_SHORT))), lost)


def pow_32(x: Value, y: Value) -> Value:
    """The logarithm's error grows with y, so a large y needs float64."""
    log, log_rest = _log2_parts(x)
    product = y * log
    whole, bits = nearest_integer(product, 1)
    exact, rest = product - whole, fma(y, log_rest, fma(y, log, -product))
    r, ln2 = exact + rest, float32_parts(LN2)
    leading, lost = exact_fma(exact, x.like(ln2[0]), x.like(1))
    curve = polynomial(r, (ln2[1], *(term * LN2**power for power, term in enumerate(c.EXP_SHORT, 2))))
    result = scaled(leading + fma(r, curve, fma(rest, ln2[0], lost)), bits)
    ordinary = (x >= x.format.tiny) & (x < math.inf) & (abs(y) <= 8) & (abs(whole) < 126)
    return or_in_float64(ordinary, result, pow_short, x, y)
