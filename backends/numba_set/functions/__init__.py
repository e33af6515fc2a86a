"""The Numba set's own elementary functions.

A float32 function is computed in float64 lanes from a short polynomial, good to about 1e-8, unless it has a
version of its own in float32. Float64 functions without a vector version go to the C library lane by lane.
"""

from collections.abc import Callable

from backends.expressions.values import Value, working_dtype
from backends.numba_set.functions import exponential, logarithmic, other, trigonometric
from backends.numba_set.lanes import lane_by_lane
from conformance.spec.dtypes import FLOAT32, FLOAT64, KINDS, DType
from conformance.spec.fields import pick
from conformance.spec.model import EXACT, Spec

_MODULES = (exponential, logarithmic, trigonometric, other)
_NAMES = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "erf", "erfc", "hypot", "fmod"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


_ROUNDED_ONCE = ("divide", "reciprocal", "sqrt")
"""Single instructions in float32, though OpenCL's limits allow them more error."""
_WIDE_QUOTIENT = ("floor_divide", "divmod")


def needs_float64(spec: Spec, dtype: DType) -> bool:
    """A float32 formula of several roundings would miss 1 ULP, though not that of a half type."""
    if working_dtype(dtype) != FLOAT32:
        return False
    if spec.name in _WIDE_QUOTIENT or KINDS[dtype] == "complex":
        return (pick(spec.bound, dtype) or EXACT) > EXACT or spec.name in _WIDE_QUOTIENT
    rounds = (pick(spec.bound, dtype) or EXACT) > EXACT and dtype == FLOAT32
    return rounds and not (spec.name in _ROUNDED_ONCE or version(spec.name, "32"))


def version(name: str, suffix: str) -> Callable[..., Value] | None:
    """`suffix` is half, 32, short or 64."""
    return next((found for module in _MODULES if (found := getattr(module, f"{name}_{suffix}", None))), None)


def _dispatch(name: str) -> Callable[..., Value]:
    def function(*arguments: Value) -> Value:
        dtype = arguments[0].dtype
        rough = version(name, "half") if arguments[0].trace.half_precision else None
        if dtype == FLOAT32 and (narrow := rough or version(name, "32")):
            return narrow(*arguments)
        short = version(name, "short") if dtype == FLOAT32 or arguments[0].trace.spare_precision else None
        if wide := short or version(name, "64"):
            return wide(*(argument.to(FLOAT64) for argument in arguments)).to(dtype)
        return lane_by_lane(name, *arguments)

    return function


FUNCTIONS = {name: _dispatch(name) for name in _NAMES}
