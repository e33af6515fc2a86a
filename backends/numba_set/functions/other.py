"""The error functions, hypot and fmod."""

import math

from backends.expressions import coefficients as c
from backends.expressions.real_ops import copysign, isfinite, isinf, sqrt, trunc
from backends.expressions.values import Value, fma, polynomial, where
from backends.numba_set.functions.exponential import clamp, exp_short
from backends.numba_set.lanes import lane_by_lane, rarely


def erf_short(x: Value) -> Value:
    x = clamp(x, -4, 4)
    square = x * x
    return x * polynomial(square, c.ERF_SHORT[0]) / polynomial(square, c.ERF_SHORT[1])


def erfc_short(x: Value) -> Value:
    size = where(abs(x) > 10.2, 10.2, abs(x))
    tail = exp_short(-size * size) * polynomial(size, c.ERFCX_SHORT[0]) / polynomial(size, c.ERFCX_SHORT[1])
    return where(x < 0, 2 - tail, where(x > 10.2, 0, tail))


def hypot_short(x: Value, y: Value) -> Value:
    """Squares of float32 values can neither overflow nor underflow in float64."""
    return where(isinf(x) | isinf(y), math.inf, sqrt(fma(x, x, y * y)))


def fmod_64(x: Value, y: Value) -> Value:
    """The rounded quotient is the true one or one more, and either leaves a rest that a fused product gives exactly."""
    top, bottom = abs(x), abs(y)
    quotient = trunc(top / bottom)
    rest = fma(-quotient, bottom, top)
    rest = copysign(where(rest < 0, rest + bottom, rest), x)
    return rarely(
        ~((quotient < 2.0 ** (x.format.precision - 1)) & isfinite(y)), rest, lambda: lane_by_lane("fmod", x, y)
    )


fmod_32 = fmod_64
