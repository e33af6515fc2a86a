"""The oracle of scans, reductions and softmax: ops that fold the elements of a line together."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from conformance.oracle import integers
from conformance.oracle.expected import Expected, Oracle, complex_rows, exact_rows, rounded_rows
from conformance.oracle.fold_bounds import BOUNDED_FOLDS, Bounded, Lines
from conformance.oracle.fold_exact import exact_fold
from conformance.spec.dtypes import FLOAT32, KINDS, Array, DType, float_format, integer_range, is_inexact, real_dtype
from conformance.spec.families import Params, Shape, axes_of
from conformance.spec.fields import pick
from conformance.spec.formula import Apply, Name, parse
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature

_SCANS = ("sum", "prod", "min", "max", "logsumexp")
FOLDS = {
    "scan": _SCANS,
    "reduction": (*_SCANS, "mean", "var", "argmin", "argmax", "all", "any"),
    "softmax": ("softmax", "log_softmax"),
}
_LEAST_TOLERANCE = 1e-6
"""In ULP: enough to show in a float32 limit."""
_wrapping_product = np.frompyfunc(lambda a, b: a * b % integers.MODULUS, 2, 1)


def fold_of(rules: Rules) -> str:
    """The name of the fold that a spec's reference applies."""
    spec = rules.spec
    node = parse((pick(spec.reference, rules.dtype) or ("",))[0])
    applied = isinstance(node, Apply) and node.arguments == (Name(spec.inputs[0].name),)
    if not (isinstance(node, Apply) and applied and node.function in FOLDS[spec.family] and len(spec.inputs) == 1):
        raise ValueError(f"a {spec.family} applies one of {', '.join(FOLDS[spec.family])} to its one input")
    if node.function not in ("sum", "prod") and node.function in BOUNDED_FOLDS and not is_inexact(rules.dtype):
        raise ValueError(f"{node.function} is not defined for {rules.dtype}")
    return node.function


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
        if self.allows_any_order:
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
        part = real_dtype(lines.dtype)
        wide, is_complex = (np.longdouble if part.itemsize == 8 else np.float64, KINDS[lines.dtype] == "complex")
        form = float_format(part if part.itemsize >= 4 else FLOAT32)
        x = lines.astype(np.promote_types(wide, np.complex64) if is_complex else wide)
        whole, fold = Lines(x, self._scan, form, params), BOUNDED_FOLDS[self._fold]
        if not is_complex:
            return self._rows(fold(whole), lines.shape[1], dtype)
        if self._fold == "prod":
            product = fold(whole)
            results = [replace(product, value=value) for value in (product.value.real, product.value.imag)]
        else:
            results = [fold(replace(whole, x=values)) for values in (x.real, x.imag)]
        real, imag = (self._rows(result, lines.shape[1], part) for result in results)
        rows = complex_rows(real, imag, dtype)
        reach = np.maximum(
            *((own["limit"] - self.rules.bound) * np.minimum(own["unit"] / rows["unit"], 1) for own in (real, imag))
        )
        # Once either part may round, the limit must not read as "correctly rounded".
        reach = np.maximum(reach, (rows["limit"] > self.rules.bound) * _LEAST_TOLERANCE)
        rows["limit"] = np.where(np.isinf(rows["limit"]), np.inf, self.rules.bound + reach)
        rows["signed"] = ~np.isfinite(np.stack([real["wanted"], imag["wanted"]], axis=1))
        if self._fold == "mean":
            # A complex division by the count spreads an infinity or a NaN to the other part, and a real one does not.
            rows["limit"][~np.isfinite(x).all(axis=1)] = np.inf
        for result in results:
            for where, _ in result.overflows:
                rows["limit"][where.ravel()] = np.inf
        return rows

    def _rows(self, result: Bounded, length: int, dtype: DType) -> Array:
        value = result.value
        rows = rounded_rows(value.ravel(), dtype)
        tolerance = result.tolerance + (length * float_format(dtype).tiny if self.rules.flush_to_zero else 0)
        tolerance = np.where(np.isfinite(value), tolerance, 0).ravel()
        # Where the sum cancels, its ULP says nothing: error is then in ULP of one rounding of the tolerance.
        unit = np.maximum(rows["unit"], (tolerance / (4 * length + 4)).astype(np.float64))
        unit = np.fmin(np.exp2(np.floor(np.log2(unit))), float_format(dtype).max)
        rows["residual"][:, 0] *= rows["unit"] / unit
        rows["unit"] = unit
        rows["limit"] = np.fmin(self.rules.bound + tolerance / unit + (tolerance > 0) * _LEAST_TOLERANCE, 1e30)
        rows["limit"][np.broadcast_to(result.undefined, value.shape).ravel()] = np.inf
        rows["pinned"][:, 0] = ~np.isfinite(value).ravel()
        rows["signed"][:, 0] = (rows["wanted"] != 0) | (self._fold == "prod")
        for slot, (where, other) in enumerate(result.overflows):
            rows["others"][where.ravel(), slot] = other
        return rows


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
