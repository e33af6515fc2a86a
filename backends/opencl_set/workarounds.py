"""Replacements for the builtins that a driver gets wrong, or that are too slow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from backends.expressions.real_ops import copysign, isfinite
from backends.expressions.values import Value, fma, where
from backends.opencl_set.source import Source
from conformance.spec.dtypes import FLOAT64

Builtin = Callable[..., Value]


def _trace(x: Value) -> Source:
    assert isinstance(x.trace, Source)
    return x.trace


def _circular(name: str) -> Builtin:
    """PoCL 3.0's vector versions spoil the small lanes of a vector that has a huge one."""
    return lambda x: _trace(x).lane_by_lane(name, x, only_if=~(abs(x) < 2.0**15))


def _tanh(x: Value) -> Value:
    """PoCL 3.0's never reaches 1."""
    return where(abs(x) > 20, copysign(x.like(1), x), _trace(x).builtin("tanh", x))


def _growing(name: str) -> Builtin:
    """PoCL 3.0's float64 versions overflow a little early."""

    def function(x: Value) -> Value:
        usual = _trace(x).builtin(name, x)
        if x.dtype != FLOAT64:
            return usual
        size, factor = (x, math.exp(2)) if name == "exp" else (abs(x), math.exp(2) / 2)
        large = _trace(x).builtin("exp", size - 2) * factor
        return where(size > 709, copysign(large, x) if name == "sinh" else large, usual)

    return function


def _pow(x: Value, y: Value) -> Value:
    """PoCL's float32 version takes three times as long as a logarithm and an exponential in float64."""
    source = _trace(x)
    if x.dtype == FLOAT64 or source.width != 8:
        return source.builtin("pow", x, y)
    halves = [
        f"convert_float4(exp2(convert_double4({y.code}.{h}) * log2(convert_double4({x.code}.{h}))))"
        for h in ("lo", "hi")
    ]
    usual = (x > 0) & isfinite(x) & isfinite(y)
    return source.define(f"all({usual.code}) ? (float8)({', '.join(halves)}) : pow({x.code}, {y.code})", x.dtype)


def _decay(x: Value) -> Value:
    """NVIDIA's native_exp2 is within 2 ULP. The second factor makes up for the rounding of its argument."""
    x, ln2 = where(x < -200, -200, x), float(np.float32(math.log(2)))
    power = x * math.log2(math.e)
    lost = fma(power, ln2 - math.log(2), fma(power, -ln2, x))
    return _trace(x).builtin("native_exp2", power) * (lost + 1)


_POCL: dict[str, Any] = {
    **{name: _growing(name) for name in ("exp", "sinh", "cosh")},
    **{name: _circular(name) for name in ("sin", "cos", "tan")},
    "tanh": _tanh,
    "pow": _pow,
}


def workarounds_for(platform: str) -> dict[str, Builtin]:
    return {"Portable Computing Language": _POCL, "NVIDIA CUDA": {"decay": _decay}}.get(platform, {})
