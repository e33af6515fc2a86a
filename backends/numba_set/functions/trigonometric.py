"""Circular functions. Angles are reduced with fused products; huge float32 ones with a table, and huge
float64 ones by the C library."""

import math
from functools import cache

from backends.expressions import coefficients as c
from backends.expressions.float32_functions import usual_sine
from backends.expressions.float_parts import flipped, nearest_integer
from backends.expressions.real_ops import isinf
from backends.expressions.values import Value, fma, polynomial, where
from backends.numba_set.lanes import lane_by_lane, look_up, or_in_float64, rarely
from conformance.spec.dtypes import FLOAT32, FLOAT64

_HUGE = 2.0**30


def _less_quarter_turns(x: Value, quarters: Value, parts: int) -> Value:
    for part in c.HALF_PI_PARTS[:parts]:
        x = fma(quarters, -part, x)
    return x


def _unless_huge(name: str, x: Value, result: Value) -> Value:
    return rarely(abs(x) > _HUGE, result, lambda: lane_by_lane(name, x))


@cache
def _quarter_turns_per_unit() -> list[list[float]]:
    """For each float32 exponent e, 2^(e - 150) * 2 / pi modulo 4, in pieces of 28, 28 and 53 bits."""
    fractions = [(c.TWO_OVER_PI << exponent) % (4 << 406) for exponent in range(256)]
    pieces = ((0, 380), (380, 352), (352, 0))
    return [
        [(whole % (1 << above) if above else whole) // (1 << below) / 2 ** (406 - below) for whole in fractions]
        for above, below in pieces
    ]


def _far_sines(x: Value) -> tuple[Value, Value]:
    """sin and cos of a float32 of any size. Its 24 bits times a piece of the table are exact in float64."""
    bits = x.to(FLOAT32).bits
    mantissa, exponent = ((bits & 0x7FFFFF) | 0x800000).to(FLOAT64), (bits >> 23) & 255
    high, middle, low = (look_up(piece, exponent) * mantissa for piece in _quarter_turns_per_unit())
    quarters, count = nearest_integer(high + middle, 1)
    r = (high - quarters + middle + low) * (math.pi / 2)
    sine = _from_quadrant(r, count)
    return where(x < 0, -sine, sine), _from_quadrant(r, count + 1)


def _unless_far(name: str, x: Value, result: Value) -> Value:
    def far() -> Value:
        sine, cosine = _far_sines(x)
        reduced = sine if name == "sin" else cosine if name == "cos" else sine / cosine
        return rarely(~(x.to(FLOAT32).to(FLOAT64) == x) | isinf(x), reduced, lambda: lane_by_lane(name, x))

    return rarely(abs(x) > _HUGE, result, far)


def sin_short(x: Value) -> Value:
    halves, bits = nearest_integer(x, 1 / math.pi)
    r = fma(halves, -2 * c.HALF_PI_PARTS[1], fma(halves, -2 * c.HALF_PI_PARTS[0], x))
    return _unless_far("sin", x, flipped(r * polynomial(r * r, c.SIN_SHORT), bits))


def cos_short(x: Value) -> Value:
    halves, bits = nearest_integer(x + math.pi / 2, 1 / math.pi)
    r = _less_quarter_turns(x, fma(halves, 2, -1), 2)
    return _unless_far("cos", x, flipped(r * polynomial(r * r, c.SIN_SHORT), bits))


def sin_half(x: Value) -> Value:
    return or_in_float64(*usual_sine(x, 0), sin_short, x)


def cos_half(x: Value) -> Value:
    return or_in_float64(*usual_sine(x, 1), cos_short, x)


def tan_short(x: Value) -> Value:
    quarters, bits = nearest_integer(x, 2 / math.pi)
    r = _less_quarter_turns(x, quarters, 2)
    top, bottom = r * polynomial(r * r, c.TAN_SHORT[0]), polynomial(r * r, c.TAN_SHORT[1])
    top, bottom = where((bits << 63) < 0, (-bottom, top), (top, bottom))
    return _unless_far("tan", x, top / bottom)


def _sine(x: Value, quarters_ahead: int) -> Value:
    quarters, bits = nearest_integer(x, 2 / math.pi)
    return _from_quadrant(_less_quarter_turns(x, quarters, 3), bits + quarters_ahead)


def _from_quadrant(r: Value, bits: Value) -> Value:
    """The sine of r plus the number of quarter turns that is in the low bits."""
    square = r * r
    sine, cosine = r * polynomial(square, (1, *c.SIN_64)), polynomial(square, (1, *c.COS_64))
    result = where((bits << 63) < 0, cosine, sine)
    return (result.bits ^ ((bits & 2) << 62)).view(r.dtype)


def sin_64(x: Value) -> Value:
    return _unless_huge("sin", x, where(x == 0, x, _sine(x, 0)))


def cos_64(x: Value) -> Value:
    return _unless_huge("cos", x, _sine(x, 1))
