"""Float folds in a wider dtype, each with the error that any order of accumulation can reach.

docs/verdicts.md derives the bounds. Lines lie along the last axis; a scan keeps every prefix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.oracle.bounded import Bounded
from conformance.spec.dtypes import Array, FloatFormat
from conformance.spec.families import Params


@dataclass(frozen=True)
class Lines:
    x: Array
    scan: bool
    accumulator: FloatFormat
    params: Params

    def fold(self, operation: np.ufunc, terms: Array, initial: Any = None) -> Array:
        if self.scan:
            return operation.accumulate(terms, axis=1)
        start = {} if initial is None else {"initial": initial}
        return operation.reduce(terms, axis=1, keepdims=True, **start)

    def total(self, terms: Array) -> Array:
        return self.fold(np.add, terms)

    @property
    def roundoff(self) -> float:
        """The accumulator's, and twice the wider dtype's own."""
        return self.accumulator.roundoff + float(np.finfo(self.x.dtype).eps)

    def growth(self, roundings: Any) -> Any:
        """The relative error after so many roundings in a row."""
        first_order = np.maximum(roundings, 0) * self.roundoff
        return first_order * (1 + first_order)


def _sum(lines: Lines, *, exact_when_possible: bool = True) -> Bounded:
    x, form = lines.x, lines.accumulator
    size = np.abs(x)
    if not (finite := np.isfinite(size)).all():
        size = np.where(finite, size, 0)
    mass = lines.total(size)
    tolerance = lines.growth(lines.total(x != 0) - 1) * mass
    if exact_when_possible:
        # Multiples of one quantum, whose magnitudes together fit the precision, add exactly in any order.
        quantum = np.ldexp(np.ones_like(mass[:, -1:]), np.frexp(mass[:, -1:])[1] - form.precision)
        steps = size / quantum
        tolerance = tolerance * (np.rint(steps) != steps).any(axis=1, keepdims=True)
    result = Bounded(lines.total(x), tolerance)
    if (mass + tolerance > form.max).any():
        up, down = (lines.total(np.where(side, np.abs(x), 0)) + tolerance > form.max for side in (x > 0, x < 0))
        value = result.value
        result.overflows = [(up & (value > -np.inf), np.inf), (down & (value < np.inf), -np.inf), (up & down, np.nan)]
    return result


def _mean(lines: Lines) -> Bounded:
    """A running mean rounds at every step, so no input is exact."""
    total, count = _sum(lines, exact_when_possible=False), lines.x.shape[1]
    mass = lines.total(np.where(np.isfinite(lines.x), np.abs(lines.x), 0))
    tolerance = lines.growth(count + 1) * mass / max(count, 1) + (count - 1) * lines.accumulator.least
    return Bounded(total.value / count, tolerance * (count > 1), overflows=total.overflows)


def _prod(lines: Lines) -> Bounded:
    x, form = lines.x, lines.accumulator
    size = np.abs(x)
    mantissa, exponent = np.frexp(np.where(np.isfinite(size) & (size != 0), size, 1))
    logarithm = np.log2(mantissa.astype(np.float64)) + exponent
    highest, lowest = (lines.total(side(logarithm, 0)) for side in (np.maximum, np.minimum))
    if np.iscomplexobj(x):
        roundings, open_ended = 3 * lines.total(x != 1), lines.fold(np.logical_or, ~np.isfinite(x))
    else:
        roundings, open_ended = lines.total(mantissa != 0.5) - 1, np.zeros(1, bool)
    value = lines.fold(np.multiply, x)
    escapes = (highest > np.log2(form.max) - 1) | (lowest < np.log2(form.tiny) + 1)
    undefined = (escapes & ~lines.fold(np.logical_or, np.isnan(x))) | open_ended
    return Bounded(value, lines.growth(roundings) * np.abs(value), undefined)


def _var(lines: Lines) -> Bounded:
    x, form, count = lines.x, lines.accumulator, lines.x.shape[1]
    freedom = count - lines.params.get("correction", 0)
    # Shifting by an element first keeps equal values at a variance of exactly zero.
    shifted = x - x[:, :1]
    spread = lines.total((shifted - lines.total(shifted) / count) ** 2)
    squares, growth = lines.total(x * x), lines.growth(count + 4)
    welford = growth * np.sqrt(spread) * np.sqrt(squares) + growth**2 * squares + 2 * count * form.least
    escapes = (4 * (spread + welford) > form.max) | (2 * lines.total(np.abs(x)) > form.max)
    finite = np.isfinite(x).all(axis=1, keepdims=True)
    return Bounded(spread / freedom, welford / abs(freedom or 1), (freedom <= 0) | (escapes & finite))


def _logsumexp(lines: Lines) -> Bounded:
    x = lines.x
    if lines.scan:
        value = np.logaddexp.accumulate(x, axis=1)
    else:
        top = lines.fold(np.maximum, x, -np.inf)
        shift = np.where(np.isfinite(top), top, 0)
        value = shift + np.log(lines.total(np.exp(x - shift)))
    terms = lines.total(x > -np.inf)
    return Bounded(value, lines.growth(2 * (terms - 1)) * (4 + np.abs(value) + np.log1p(terms)))


def _exponents(lines: Lines) -> tuple[Array, Array, Array, Array]:
    """Of a softmax: the exponents, the sum of their powers, the error of the log-result, and the undefined."""
    x, beta, form = lines.x, lines.params["beta"], lines.accumulator
    peak = lines.fold(np.maximum, x, -np.inf) if beta >= 0 else lines.fold(np.minimum, x, np.inf)
    exponent = beta * (x - peak)
    power = np.exp(exponent)
    total = lines.total(power)
    # A kernel may multiply by beta before it subtracts, which rounds unless beta is a power of two.
    scaled = 0 if abs(np.frexp(beta)[0]) == 0.5 else 2 * (np.abs(beta * x) + np.abs(beta * peak))
    error = np.where(np.isfinite(exponent), lines.roundoff * (3 * np.abs(exponent) + scaled), 0)
    shared = lines.total(power * error) / total + lines.growth(4 * (x.shape[1] - 1))
    widest = np.maximum(np.abs(beta * x), np.abs(x - peak))
    escapes = (np.isfinite(x) & (widest > form.max)).any(axis=1, keepdims=True) & (beta != 1)
    rough = (error > 1) & (exponent + error > np.log(form.least))
    undefined = np.isinf(peak) | ((escapes | rough.any(axis=1, keepdims=True)) & ~np.isnan(peak))
    return exponent, total, error + shared, undefined


def _softmax(lines: Lines) -> Bounded:
    exponent, total, error, undefined = _exponents(lines)
    value = np.exp(exponent) / total
    return Bounded(value, value * np.expm1(np.minimum(error, 50)), undefined)


def _log_softmax(lines: Lines) -> Bounded:
    exponent, total, error, undefined = _exponents(lines)
    return Bounded(exponent - np.log(total), error, undefined)


BOUNDED_FOLDS: dict[str, Callable[[Lines], Bounded]] = {
    "sum": _sum,
    "mean": _mean,
    "prod": _prod,
    "var": _var,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}
