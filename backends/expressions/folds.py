"""Scans, reductions and softmax as monoids: states that combine in any grouping, so that kernels may split a line."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from backends.expressions import real_ops as r
from backends.expressions.convert import astype
from backends.expressions.values import Number, Value, from_parts, parts_of, where, working_dtype
from conformance.spec.dtypes import BOOL, FLOAT64, INT64, KINDS, DType, integer_range, is_inexact

State = tuple[Value, ...]
Scalars = Mapping[str, Value]
SCALARS = ("count", "beta", "correction")
"""The line's length and the op's float parameters, in `Fold.real`."""


class Fold(ABC):
    identity: list[tuple[Any, DType]]
    """The state of an empty line: each component's value and dtype."""

    def __init__(self, dtype: DType, result: DType, *, widen: bool, index: DType = INT64) -> None:
        """With `widen`, float sums and products are kept in float64."""
        self.dtype, self.result, self.index, self.element = dtype, result, index, working_dtype(dtype)
        self.real = self._accumulator(widen)
        self.identity = self._identity()

    def _accumulator(self, widen: bool) -> DType:
        return self.element

    @abstractmethod
    def _identity(self) -> list[tuple[Any, DType]]: ...

    def lift(self, x: Number, index: Value, scalars: Scalars) -> State:
        """The state of one element."""
        return tuple(part.to(self.real) for part in parts_of(x))

    @abstractmethod
    def combine(self, a: State, b: State, scalars: Scalars) -> State: ...

    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        """The result. Only a softmax has the element `x`, and uses it."""
        return from_parts(state)


class Sum(Fold):
    def _accumulator(self, widen: bool) -> DType:
        return self.result if not is_inexact(self.dtype) else FLOAT64 if widen else self.element

    def _identity(self) -> list[tuple[Any, DType]]:
        return [(0, self.real)] * (2 if KINDS[self.dtype] == "complex" else 1)

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        return tuple(first + second for first, second in zip(a, b, strict=True))


class Mean(Sum):
    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return from_parts([total / scalars["count"] for total in state])


class Product(Sum):
    def _identity(self) -> list[tuple[Any, DType]]:
        return [(1, self.real), *super()._identity()[1:]]

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        first: Any = from_parts(a)
        return parts_of(first * from_parts(b))


class Variance(Sum):
    """The count, the mean and the sum of squared deviations, joined by the formula of Chan, Golub and LeVeque."""

    def _identity(self) -> list[tuple[Any, DType]]:
        return [(0, self.real)] * 3

    def lift(self, x: Any, index: Value, scalars: Scalars) -> State:
        x = x.to(self.real)
        return x.like(1), x, x - x

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        count, gap = a[0] + b[0], b[1] - a[1]
        shift = gap * (b[0] / where(count > 1, count, 1))
        return count, a[1] + shift, a[2] + (b[2] + shift * (gap * a[0]))

    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return state[2] / r.maximum(scalars["count"] - scalars["correction"], state[2].like(0))


class Minimum(Fold):
    least = True

    def _identity(self) -> list[tuple[Any, DType]]:
        low, high = (-math.inf, math.inf) if is_inexact(self.dtype) else integer_range(self.dtype)
        return [(high if self.least else low, self.real)]

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        return ((r.minimum if self.least else r.maximum)(b[0], a[0]),)


class Maximum(Minimum):
    least = False


class ArgMinimum(Minimum):
    def _identity(self) -> list[tuple[Any, DType]]:
        return [*super()._identity(), (integer_range(self.index)[1], self.index)]

    def lift(self, x: Any, index: Value, scalars: Scalars) -> State:
        return x, index

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        def beats(first: Value, second: Value) -> Value:
            return (first < second if self.least else first > second) | (r.isnan(first) & ~r.isnan(second))

        return where(beats(b[0], a[0]) | (~beats(a[0], b[0]) & (b[1] < a[1])), b, a)

    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return state[1]


class ArgMaximum(ArgMinimum):
    least = False


class All(Minimum):
    def _identity(self) -> list[tuple[Any, DType]]:
        return [(self.least, BOOL)]

    def lift(self, x: Number, index: Value, scalars: Scalars) -> State:
        return parts_of(astype(x, BOOL))

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        return (a[0] & b[0] if self.least else a[0] | b[0],)


class AnyOf(All):
    least = False


class LogSumExp(Fold):
    """The greatest element, and the sum of exp(beta * (x - greatest)). A negative beta flips the elements."""

    def _identity(self) -> list[tuple[Any, DType]]:
        return [(-math.inf, self.real), (0, self.real)]

    def _oriented(self, x: Value, scalars: Scalars) -> Value:
        return x

    def _exponent(self, gap: Value, scalars: Scalars) -> Value:
        return gap

    def lift(self, x: Any, index: Value, scalars: Scalars) -> State:
        return self._oriented(x, scalars), x.like(1)

    def combine(self, a: State, b: State, scalars: Scalars) -> State:
        high, low = where(b[0] > a[0], (b, a), (a, b))
        gap = where(a[0] == b[0], 0, low[0] - high[0])
        # An empty side adds nothing, even where a beta of zero would make NaN of its infinite gap.
        share = where(low[1] == 0, 0, low[1] * r.exp(self._exponent(gap, scalars)))
        return high[0], high[1] + share

    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return state[0] + r.log(state[1])


class Softmax(LogSumExp):
    def _oriented(self, x: Value, scalars: Scalars) -> Value:
        return x * r.copysign(x.like(1), scalars["beta"])

    def _exponent(self, gap: Value, scalars: Scalars) -> Value:
        return gap * abs(scalars["beta"])

    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return r.exp(self._exponent(self._oriented(x, scalars) - state[0], scalars)) * (1 / state[1])


class LogSoftmax(Softmax):
    def finish(self, state: State, x: Any, scalars: Scalars) -> Number:
        return self._exponent(self._oriented(x, scalars) - state[0], scalars) - r.log(state[1])


FOLDS: dict[str, type[Fold]] = {
    **{"sum": Sum, "prod": Product, "min": Minimum, "max": Maximum, "logsumexp": LogSumExp},
    **{"cumsum": Sum, "cumprod": Product, "cummin": Minimum, "cummax": Maximum, "logcumsumexp": LogSumExp},
    **{"mean": Mean, "var": Variance, "argmin": ArgMinimum, "argmax": ArgMaximum, "all": All, "any": AnyOf},
    **{"softmax": Softmax, "log_softmax": LogSoftmax},
}
