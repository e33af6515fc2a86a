"""Normalisations, with the error that any reasonable arrangement can reach. docs/verdicts.md gives the bounds.

Each formula is written once, for arrays of a wider dtype and for arrays of MPFR's numbers.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from conformance.oracle import multiprecision
from conformance.oracle.bounded import Bounded, accumulator, bounded_rows, wider
from conformance.oracle.evaluate import PRECISIONS, as_multiprecision, convert, rows_from
from conformance.oracle.expected import Expected, Oracle, exact_rows
from conformance.oracle.fold_bounds import BOUNDED_FOLDS, Lines
from conformance.oracle.named import named_function
from conformance.spec.dtypes import Array, FloatFormat
from conformance.spec.families import Params
from conformance.spec.layers import window_axes
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature

_ROOT_AND_DIVISION = 16
"""In roundoffs: OpenCL's limits for sqrt and divide, and the roundings around them."""
_MOST_DRIFT = 0.25
"""A variance that may be off by more than this share leaves the result open."""


def _mean(x: Array, params: Params) -> Array:
    return x.sum(axis=params["axis"], keepdims=True) / x.shape[params["axis"]]


def _batch_norm(params: Params, x: Array, mean: Array, var: Array, gamma: Any = 1, beta: Any = 0) -> Array:
    y = (x - mean) / (var + params["epsilon"]) ** 0.5 * gamma + beta
    upper, lower = params.get("upper"), params.get("lower")
    limits: Any = {"relu": (0, np.inf), "bounded_relu": (0, upper), "lu_bounded_relu": (lower, upper)}
    low, high = limits.get(params.get("activation"), (-np.inf, np.inf))
    y = np.where(y < low, low, y)
    return np.where(y > high, high, y)


def _rms_norm(params: Params, x: Array, gamma: Any = 1) -> Array:
    return x / (_mean(x * x, params) + params["epsilon"]) ** 0.5 * gamma


def _layer_norm(params: Params, x: Array, gamma: Any = 1, beta: Any = 0) -> Array:
    # Shifting by an element first keeps equal values at exactly zero.
    shifted = x - x.take([0], params["axis"])
    return _rms_norm(params, shifted - _mean(shifted, params), gamma) + beta


def _local_squares(params: Params, x: Array) -> Array:
    total = x * x
    for axis in window_axes(params):
        line = np.moveaxis(total, axis, 0)
        sums = line.copy()
        for shift in range(1, min(params["size"] // 2 + 1, len(line))):
            sums[shift:] += line[:-shift]
            sums[:-shift] += line[shift:]
        total = np.moveaxis(sums, 0, axis)
    return total


def _energy(params: Params, squares: Array) -> Array:
    divisor = params["size"] ** len(window_axes(params)) if params["scaled"] else 1
    return params["kappa"] + squares * params["alpha"] / divisor


def _local_response_norm(params: Params, x: Array) -> Array:
    return x / _energy(params, _local_squares(params, x)) ** params["beta"]


def _scaled_error(form: FloatFormat, size: Array, centred: Array, root: Array, gamma: Any, beta: Any) -> Bounded:
    """Of centred / root * gamma + beta, which a kernel may multiply out into terms as large as `size`."""
    factor = np.abs(gamma) / root
    tolerance = form.roundoff * (factor * (4 * size + _ROOT_AND_DIVISION * np.abs(centred)) + 2 * np.abs(beta))
    tolerance += form.least * (2 + size + np.abs(gamma) + factor + 1 / root)
    largest = np.maximum(size, 1) * np.maximum(np.abs(gamma), 1) * np.maximum(1 / root, 1) + np.abs(beta)
    return Bounded(size, tolerance, (largest > form.max / 4) | (root * root < form.tiny))


def _batch_norm_error(
    form: FloatFormat, params: Params, x: Array, mean: Array, var: Array, gamma: Any = 1, beta: Any = 0
) -> Bounded:
    x = np.where(np.isfinite(x), x, 0)
    result = _scaled_error(form, np.abs(x) + np.abs(mean), x - mean, np.sqrt(var + params["epsilon"]), gamma, beta)
    result.undefined |= (var < 0) | (var + params["epsilon"] > form.max)
    return result


def _rms_norm_error(form: FloatFormat, params: Params, x: Array, gamma: Any = 1) -> Bounded:
    count, square = x.shape[params["axis"]], _mean(x * x, params)
    drift = (count + 2) * form.roundoff * square + 2 * form.least
    result = _with_drift(form, np.abs(x), x, square + params["epsilon"], drift, gamma, 0)
    result.undefined |= count * square > form.max / 2
    return result


def _layer_norm_error(form: FloatFormat, params: Params, x: Array, gamma: Any = 1, beta: Any = 0) -> Bounded:
    axis, mean = params["axis"], _mean(x, params)
    var = BOUNDED_FOLDS["var"](Lines(np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis]), False, form, {}))
    spread, drift, escapes = (own.reshape(mean.shape) for own in (var.value, var.tolerance, var.undefined))
    result = _with_drift(form, np.abs(x) + np.abs(mean), x - mean, spread + params["epsilon"], drift, gamma, beta)
    mean_error = (x.shape[axis] + 1) * (form.roundoff * _mean(np.abs(x), params) + form.least)
    result.tolerance += 2 * mean_error * np.abs(gamma) / np.sqrt(spread + params["epsilon"])
    result.undefined |= escapes
    return result


def _with_drift(
    form: FloatFormat, size: Array, centred: Array, square: Array, drift: Array, gamma: Any, beta: Any
) -> Bounded:
    """`drift` is the error of the square under the root."""
    result = _scaled_error(form, size, centred, np.sqrt(square), gamma, beta)
    result.tolerance += np.abs(centred * gamma) * (drift / square / np.sqrt(square))
    result.undefined |= drift > _MOST_DRIFT * square
    return result


def _local_response_norm_error(form: FloatFormat, params: Params, x: Array) -> Bounded:
    squares, terms = _local_squares(params, x), params["size"] ** len(window_axes(params))
    energy = _energy(params, squares)
    power = params["beta"] * np.abs(np.log(energy))
    # The last term is for a power that is taken as exp(beta * log(energy)).
    share = params["beta"] * ((terms + 8) * form.roundoff + 2 * terms * form.least / energy) + 8 * form.roundoff * power
    escapes = (np.maximum(squares, energy) > form.max / 2) | (energy < form.tiny) | (power > -np.log(form.tiny) - 2)
    return Bounded(x, np.abs(x) / energy ** params["beta"] * share, escapes)


_NORMS: dict[str, dict[str, tuple[Any, Any]]] = {
    "norm": {
        "batch_norm": (_batch_norm, _batch_norm_error),
        "layer_norm": (_layer_norm, _layer_norm_error),
        "rms_norm": (_rms_norm, _rms_norm_error),
    },
    "local_norm": {"local_response_norm": (_local_response_norm, _local_response_norm_error)},
}


class NormOracle(Oracle):
    allows_any_order = True

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        norms = _NORMS[rules.spec.family]
        self._formula, self._error = norms[named_function(rules, norms)]

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        dtype, params = signature.result_dtype, signature.params
        if not prod(signature.shape):
            return [Expected(exact_rows(np.zeros(0, dtype)))]
        wide = self._operands(inputs, params, lambda array: array.astype(wider(dtype)))
        result = self._error(accumulator(dtype), params, **wide)
        result.value = self._formula(params, **wide)
        rows = bounded_rows(result, 1, dtype, self.rules)
        if exact:
            with multiprecision.precision(PRECISIONS[1]):
                values = self._formula(params, **self._operands(inputs, params, _as_objects)).ravel()
                results = [convert((multiprecision.mpfr(value),), dtype) for value in values]
            rows["wanted"] = rows_from(results, dtype)["wanted"]
        return [Expected(rows)]

    def _operands(self, inputs: Sequence[Any], params: Params, widen: Callable[[Array], Array]) -> dict[str, Array]:
        """By name, with each vector turned to lie along the axis."""
        x, *vectors = inputs
        trailing = (1,) * (x.ndim - 1 - params.get("axis", 0) % x.ndim)
        pairs = zip(self.rules.spec.inputs[1:], vectors, strict=False)
        return {"x": widen(x)} | {own.name: widen(v).reshape(-1, *trailing) for own, v in pairs if v is not None}


def _as_objects(array: Array) -> Array:
    return np.array(as_multiprecision(array.ravel()), object).reshape(array.shape)
