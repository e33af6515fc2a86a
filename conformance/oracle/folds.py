"""The oracle of scans, reductions and softmax: ops that fold the elements of a line together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from conformance.oracle import integers
from conformance.oracle.bounded import LEAST_TOLERANCE, accumulator, bounded_rows, wider
from conformance.oracle.expected import Expected, Oracle, complex_rows, exact_rows, rounded_rows
from conformance.oracle.fold_bounds import BOUNDED_FOLDS, Lines
from conformance.oracle.fold_exact import exact_fold
from conformance.oracle.named import named_function
from conformance.oracle.rounding import Quantizer
from conformance.spec.dtypes import KINDS, Array, DType, integer_range, is_inexact, real_dtype
from conformance.spec.families import Params, Shape, axes_of
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature

_SCANS = ("sum", "prod", "min", "max", "logsumexp")
FOLDS = {
    "scan": _SCANS,
    "reduction": (*_SCANS, "mean", "var", "argmin", "argmax", "all", "any"),
    "softmax": ("softmax", "log_softmax"),
}
_wrapping_product = np.frompyfunc(lambda a, b: a * b % integers.MODULUS, 2, 1)


def fold_of(rules: Rules) -> str:
    """The name of the fold that a spec's reference applies."""
    fold = named_function(rules, FOLDS[rules.spec.family])
    is_real = is_inexact(rules.dtype) or len(rules.spec.quantized) == 2
    if fold not in ("sum", "prod") and fold in BOUNDED_FOLDS and not is_real:
        raise ValueError(f"{fold} is not defined for {rules.dtype}")
    return fold


def as_lines(x: Array, axes: Shape) -> Array:
    """One row for each index of the other axes."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose(*kept, *axes).reshape(prod(x.shape[a] for a in kept), prod(x.shape[a] for a in axes))


class FoldOracle(Oracle):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._fold, self._scan = fold_of(rules), rules.spec.family == "scan"
        self.allows_any_order = self._fold in BOUNDED_FOLDS and is_inexact(rules.dtype)

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        x, params, dtype = inputs[0], signature.params, signature.result_dtype
        size = prod(signature.shape)
        if not size or signature.undefined:
            rows = exact_rows(np.zeros(size, dtype))
            rows["limit"] = np.inf
            return [Expected(rows)]
        axes = axes_of(x.ndim, params["axis"])
        lines = as_lines(x, axes)
        if params.get("reverse"):
            lines = lines[:, ::-1]
        if not params.get("inclusive", True):
            lines = np.hstack([np.full((len(lines), 1), self._identity(x.dtype), x.dtype), lines[:, :-1]])
        lines = np.ascontiguousarray(lines)
        if self.rules.spec.quantized:
            rows = self._quantized(lines, params, dtype)
        elif self.allows_any_order:
            rows = self._bounded(lines, params, dtype)
            if exact:
                rows["wanted"] = exact_fold(self._fold, lines, self._scan, params)
        else:
            rows = self._exact(lines, dtype)
        if self.rules.spec.family == "reduction":
            return [Expected(rows)]
        places = np.arange(size).reshape(lines.shape)[:, :: -1 if params.get("reverse") else 1]
        if len(axes) == 1:
            places = np.moveaxis(places.reshape(np.moveaxis(x, axes[0], -1).shape), -1, axes[0])
        return [Expected(rows, places.ravel())]

    def _identity(self, dtype: DType) -> Any:
        low, high = (-np.inf, np.inf) if is_inexact(dtype) else integer_range(dtype)
        return {"sum": 0, "prod": 1, "min": high, "max": low, "logsumexp": low}[self._fold]

    def _exact(self, lines: Array, dtype: DType) -> Array:
        """Folds that do not round."""
        fold = self._fold
        if fold in ("all", "any"):
            count = np.count_nonzero(lines != 0, axis=1)
            return exact_rows((count == lines.shape[1] if fold == "all" else count > 0).astype(dtype))
        if fold in ("sum", "prod"):
            step, numbers = np.add if fold == "sum" else _wrapping_product, lines.astype(object)
            if self._scan:
                return exact_rows(integers.wrap(step.accumulate(numbers, axis=1).ravel(), dtype))
            return exact_rows(integers.wrap(step.reduce(numbers, axis=1, initial=int(fold == "prod")), dtype))
        if not lines.shape[1]:
            lines = np.full((len(lines), 1), self._identity(lines.dtype), lines.dtype)
        places = _leaders(lines, least="min" in fold)[:, 0 if self._scan else -1 :]
        if fold.startswith("arg"):
            return exact_rows(places.ravel().astype(dtype))
        values = np.take_along_axis(lines, places, axis=1).ravel()
        rows = rounded_rows(values.astype(np.float64), dtype) if is_inexact(dtype) else exact_rows(values.astype(dtype))
        rows["signed"][:, 0] = values != 0
        return rows

    def _bounded(self, lines: Array, params: Params, dtype: DType) -> Array:
        part, is_complex = real_dtype(lines.dtype), KINDS[lines.dtype] == "complex"
        x = lines.astype(np.promote_types(wider(part), np.complex64) if is_complex else wider(part))
        whole, fold = Lines(x, self._scan, accumulator(part), params), BOUNDED_FOLDS[self._fold]
        rows_of = partial(bounded_rows, length=lines.shape[1], rules=self.rules, signed_zeros=self._fold == "prod")
        if not is_complex:
            return rows_of(fold(whole), dtype=dtype)
        if self._fold == "prod":
            product = fold(whole)
            results = [replace(product, value=value) for value in (product.value.real, product.value.imag)]
        else:
            results = [fold(replace(whole, x=values)) for values in (x.real, x.imag)]
        real, imag = (rows_of(result, dtype=part) for result in results)
        rows = complex_rows(real, imag, dtype)
        reach = np.maximum(
            *((own["limit"] - self.rules.bound) * np.minimum(own["unit"] / rows["unit"], 1) for own in (real, imag))
        )
        # Once either part may round, the limit must not read as "correctly rounded".
        reach = np.maximum(reach, (rows["limit"] > self.rules.bound) * LEAST_TOLERANCE)
        rows["limit"] = np.where(np.isinf(rows["limit"]), np.inf, self.rules.bound + reach)
        rows["signed"] = ~np.isfinite(np.stack([real["wanted"], imag["wanted"]], axis=1))
        if self._fold == "mean":
            # A complex division by the count spreads an infinity or a NaN to the other part, and a real one does not.
            rows["limit"][~np.isfinite(x).all(axis=1)] = np.inf
        for result in results:
            for where, _ in result.overflows:
                rows["limit"][where.ravel()] = np.inf
        return rows

    def _quantized(self, lines: Array, params: Params, dtype: DType) -> Array:
        spec = self.rules.spec
        scale, zero_point = (params[name] for name in spec.quantization[spec.inputs[0].name])
        steps = Lines(lines - np.float64(zero_point), False, accumulator(dtype), {"beta": params["beta"] * scale})
        result, quantizer = BOUNDED_FOLDS[self._fold](steps), Quantizer(spec, params, dtype)
        value, reach = (own.ravel() / quantizer.scale for own in (result.value, result.tolerance))
        return quantizer.rows(value, reach, self.rules.bound)


def _leaders(lines: Array, *, least: bool) -> Array:
    """For each prefix, the index of its first NaN or else of its first extreme, by ranking the bit patterns."""
    if is_inexact(lines.dtype):
        bits = lines.view(f"i{lines.itemsize}").astype(np.int64)
        magnitude = bits & np.int64(2 ** (8 * lines.itemsize - 1) - 1)
        rank = np.where((bits < 0) == least, magnitude, -magnitude)
        rank[lines != lines] = np.iinfo(np.int64).max
    else:
        rank = ~lines if least else lines
    best = np.maximum.accumulate(rank, axis=1)
    places = np.zeros(lines.shape, np.intp)
    places[:, 1:] = (best[:, 1:] != best[:, :-1]) * np.arange(1, lines.shape[1])
    return np.maximum.accumulate(places, axis=1)
