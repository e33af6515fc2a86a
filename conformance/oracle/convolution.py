"""The oracle of convolutions."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import gmpy2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformance.oracle import multiprecision
from conformance.oracle.bounded import Bounded, accumulator, bounded_rows, wider
from conformance.oracle.evaluate import PRECISIONS, as_multiprecision, convert, rows_from
from conformance.oracle.expected import Expected, Oracle, round_to, ulp_of
from conformance.oracle.named import named_function
from conformance.oracle.rounding import Quantizer, binary_scales
from conformance.spec.dtypes import DTYPES, Array, DType, integer_range, is_inexact
from conformance.spec.layers import Convolution, transposition
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature


class _Products:
    """The terms of a convolution. Arrays are NHWC, so that a tap is one product of matrices."""

    def __init__(self, x: Array, weight: Array, signature: Signature) -> None:
        self._layout = signature.params["layout"]
        self._geometry = Convolution.of(x.shape, weight.shape, signature.params)
        self.x, self.weight = (own.transpose(transposition(self._layout, "NHWC")) for own in (x, weight))

    def windows(self, x: Array, padding: Any = 0) -> Array:
        """With the axes N, H, W, C and those of the taps."""
        geometry = self._geometry
        (top, left), (height, width) = geometry.before, geometry.image
        sides = np.add(geometry.image, geometry.before) + geometry.after
        padded = np.full((len(x), *sides, x.shape[3]), padding, x.dtype)
        padded[:, top : top + height, left : left + width] = x
        windows = sliding_window_view(padded, geometry.taps, (1, 2))
        return windows[:, :: geometry.stride[0], :: geometry.stride[1]]

    def summed(self, x: Array, weight: Array, padding: Any = 0) -> Any:
        windows = self.windows(x, padding)
        return sum(np.tensordot(windows[..., i, :], weight[:, i], ((3, 4), (2, 1))) for i in range(weight.shape[1]))

    def in_layout(self, rows: Array) -> Expected:
        places = np.arange(rows.size).reshape(len(self.x), *self._geometry.result, len(self.weight))
        return Expected(rows, places.transpose(transposition("NHWC", self._layout)).ravel())


class ConvolutionOracle(Oracle):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        named_function(rules, ["conv2d"])
        self.allows_any_order = is_inexact(rules.dtype)
        if not self.allows_any_order and len(rules.spec.quantized) != 3:
            raise ValueError("a convolution of integers has a quantised input, weight and output")

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        x, weight, *bias = (own.astype(wider(signature.dtype)) for own in inputs if own is not None)
        products, method = _Products(x, weight, signature), self._floats if self.allows_any_order else self._quantized
        return [products.in_layout(method(products, bias[0] if bias else np.zeros(len(weight)), signature, exact))]

    def _floats(self, products: _Products, bias: Array, signature: Signature, exact: bool) -> Array:
        x, weight, dtype, form = products.x, products.weight, signature.result_dtype, accumulator(signature.dtype)
        value, terms = products.summed(x, weight) + bias, weight[0].size + 1
        sizes = [np.where(np.isfinite(own), np.abs(own), 0) for own in (x, weight, bias)]
        mass = products.summed(sizes[0], sizes[1]) + sizes[2]
        growth = (terms + 1) * (form.roundoff + np.finfo(x.dtype).eps)
        tolerance = growth * (1 + growth) * mass + terms * form.least
        if all((own == np.rint(own)).all() for own in sizes):
            # Integers whose magnitudes together fit the precision add exactly in any order.
            tolerance = np.where(mass < 2.0**form.precision, 0, tolerance)
        undefined = mass + tolerance > form.max
        if not np.isfinite(weight).all():
            # A kernel may skip the padding, or multiply it by an infinite weight.
            undefined |= products.summed(np.zeros_like(x), (~np.isfinite(weight)).astype(x.dtype), 1) > 0
        rows = bounded_rows(Bounded(value, tolerance, undefined), terms, dtype, self.rules)
        if exact:
            doubt = np.where(tolerance > 0, terms * np.finfo(x.dtype).eps * mass, 0)
            _round_exactly(rows, products, bias, value, doubt, dtype)
        return rows

    def _quantized(self, products: _Products, bias: Array, signature: Signature, exact: bool) -> Array:
        """The sums are integers far below 2^53, so float64 holds them exactly."""
        spec, params = self.rules.spec, signature.params
        of_x, of_weight = (spec.quantization[operand.name] for operand in spec.inputs[:2])
        x, weight = products.x - params[of_x.zero_point], products.weight - params[of_weight.zero_point]
        total, quantizer = (products.summed(x, weight) + bias).ravel(), Quantizer(spec, params, signature.result_dtype)
        ratio = Fraction(params[of_x.scale]) * Fraction(params[of_weight.scale]) / Fraction(quantizer.scale)
        steps = total * float(ratio)
        for place in np.flatnonzero((np.abs(steps % 1 - 0.5) < 1e-9) & (np.abs(steps) < 2**20)) if exact else ():
            tie, true = float(np.floor(steps[place])) + 0.5, int(total[place]) * ratio
            steps[place] = tie + 1e-9 * ((true > tie) - (true < tie))
        rows = quantizer.rows(steps, 0, self.rules.bound, binary_scales(spec, params) & quantizer.fits_float32(steps))
        low, high = integer_range(DTYPES["int32"])
        rows["limit"][(total < low) | (total > high)] = np.inf
        return rows


def _round_exactly(rows: Array, products: _Products, bias: Array, value: Array, doubt: Array, dtype: DType) -> None:
    """Sums again in MPFR where the wider dtype does not decide the rounding."""
    low, high = (round_to(end, dtype, ulp_of(end, dtype)) for end in (value - doubt, value + doubt))
    windows, weight = products.windows(products.x), products.weight.transpose(0, 3, 1, 2)
    places, sums = np.flatnonzero((low != high) & np.isfinite(value)), []
    for *pixel, channel in zip(*np.unravel_index(places, value.shape), strict=True):
        factors = (np.append(windows[*pixel], 1), np.append(weight[channel], bias[channel]))
        first, second = (as_multiprecision(own.astype(np.float64)) for own in factors)
        with multiprecision.precision(PRECISIONS[3]):
            sums.append(convert((gmpy2.fsum(a * b for a, b in zip(first, second, strict=True)),), dtype))
    rows["wanted"][places] = rows_from(sums, dtype)["wanted"]
