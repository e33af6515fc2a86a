"""Results that have no fixed bound: a value in a wider dtype, with a tolerance computed from the input."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conformance.oracle.expected import rounded_rows
from conformance.spec.dtypes import FLOAT32, Array, DType, FloatFormat, float_format, is_inexact, real_dtype
from conformance.spec.overrides import Rules

LEAST_TOLERANCE = 1e-6
"""In ULP: enough to show in a float32 limit."""


@dataclass
class Bounded:
    value: Array
    tolerance: Any = 0.0
    undefined: Any = False
    overflows: list[tuple[Array, float]] = field(default_factory=list)
    """Where some order of accumulation ends in this infinity or NaN."""


def wider(dtype: DType) -> Any:
    """The real dtype that the true value is computed in."""
    return np.longdouble if is_inexact(dtype) and real_dtype(dtype).itemsize == 8 else np.float64


def accumulator(dtype: DType) -> FloatFormat:
    """The narrowest format that a kernel may accumulate in."""
    return float_format(dtype if is_inexact(dtype) and real_dtype(dtype).itemsize >= 4 else FLOAT32)


def bounded_rows(result: Bounded, length: int, dtype: DType, rules: Rules, *, signed_zeros: bool = False) -> Array:
    """`length` is the number of terms behind each result."""
    value = result.value
    rows = rounded_rows(value.ravel(), dtype)
    tolerance = result.tolerance + (length * float_format(dtype).tiny if rules.flush_to_zero else 0)
    tolerance = np.where(np.isfinite(value), tolerance, 0).ravel()
    # Where the sum cancels, its ULP says nothing: error is then in ULP of one rounding of the tolerance.
    unit = np.maximum(rows["unit"], (tolerance / (4 * length + 4)).astype(np.float64))
    unit = np.fmin(np.exp2(np.floor(np.log2(unit))), float_format(dtype).max)
    rows["residual"][:, 0] *= rows["unit"] / unit
    rows["unit"] = unit
    rows["limit"] = np.fmin(rules.bound + tolerance / unit + (tolerance > 0) * LEAST_TOLERANCE, 1e30)
    rows["limit"][np.broadcast_to(result.undefined, value.shape).ravel()] = np.inf
    rows["pinned"][:, 0] = ~np.isfinite(value).ravel()
    rows["signed"][:, 0] = (rows["wanted"] != 0) | signed_zeros
    for slot, (where, other) in enumerate(result.overflows):
        rows["others"][where.ravel(), slot] = other
    return rows
