"""The Numba set's own elementary functions.

A float32 function is computed in float64 lanes from a short polynomial, good to about 1e-8, unless it has a
version of its own in float32. Float64 functions without a vector version go to the C library lane by lane.
"""

from collections.abc import Callable

from backends.expressions.values import Value
from backends.numba_set.functions import exponential, logarithmic, other, trigonometric
from backends.numba_set.lanes import lane_by_lane
from conformance.spec.dtypes import FLOAT32, FLOAT64

_MODULES = (exponential, logarithmic, trigonometric, other)
_NAMES = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "erf", "erfc", "hypot", "fmod"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def version(name: str, suffix: str) -> Callable[..., Value] | None:
    """`suffix` is 32, short or 64."""
    return next((found for module in _MODULES if (found := getattr(module, f"{name}_{suffix}", None))), None)


def _dispatch(name: str) -> Callable[..., Value]:
    def function(*arguments: Value) -> Value:
        dtype = arguments[0].dtype
        if dtype == FLOAT32 and (narrow := version(name, "32")):
            return narrow(*arguments)
        short = version(name, "short") if dtype == FLOAT32 or arguments[0].trace.spare_precision else None
        if wide := short or version(name, "64"):
            return wide(*(argument.to(FLOAT64) for argument in arguments)).to(dtype)
        return lane_by_lane(name, *arguments)

    return function


FUNCTIONS = {name: _dispatch(name) for name in _NAMES}
