"""What float32 versions share. Each keeps a number as a leading part and a small rest, and rounds their sum last."""

from collections.abc import Callable

import numpy as np

from backends.expressions.values import Value, fma
from backends.numba_set.lanes import rarely
from conformance.spec.dtypes import FLOAT32, FLOAT64


def float32_parts(number: float, bits: int = 24) -> tuple[float, float]:
    """The leading bits, and the rest. With few enough bits, a product with a small integer is exact."""
    leading = float((np.float32(number).view(np.int32) & -(1 << 24 - bits)).view(np.float32))
    return leading, number - leading


def exact_sum(larger: Value | float, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and what the rounding lost."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_fma(first: Value, second: Value, larger: Value) -> tuple[Value, Value]:
    total = fma(first, second, larger)
    return total, fma(first, second, larger - total)


def or_in_float64(ordinary: Value, result: Value, wide: Callable[..., Value], *arguments: Value) -> Value:
    return rarely(~ordinary, result, lambda: wide(*(own.to(FLOAT64) for own in arguments)).to(FLOAT32))
