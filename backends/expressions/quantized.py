"""Between quantised integers and the real numbers that they stand for."""

from collections.abc import Callable, Sequence
from typing import Any

from backends.expressions import real_ops as r
from backends.expressions.activations import identity
from backends.expressions.image_ops import saturated, to_integer
from backends.expressions.values import INT32, Choice, Value, where
from conformance.spec.dtypes import DType
from conformance.spec.model import Spec
from conformance.spec.quantization import ROUNDINGS

quantize = dequantize = requantize = identity


def on_real_values(
    spec: Spec, expression: Callable[..., Value], operands: Sequence[Any], params: dict[str, Any], result: DType
) -> Value:
    reals = []
    for operand, x in zip(spec.inputs, operands, strict=True):
        if names := spec.quantization.get(operand.name):
            scale = params[names.scale]
            x = (x.to(INT32) - params[names.zero_point]).to(scale.dtype) * scale
        reals.append(x)
    value = expression(*reals)
    if not (names := spec.out_quantization):
        return value
    return from_steps(value / params[names.scale], params[names.zero_point], params["rounding"].index, result)


def from_steps(steps: Value, zero_point: Value, rounding: Value, dtype: DType) -> Value:
    """A value over the output's scale, rounded by the rule of that index. NaN gives the zero point."""
    rule, offset = Choice(rounding, ROUNDINGS), zero_point.to(steps.dtype)
    first = where(rule.picks("even_after_offset"), offset, 0)
    # Just under a half, or the float below 0.5 would be rounded up by the sum.
    away = r.trunc(steps + r.copysign(steps.like(0.5 - steps.format.roundoff / 2), steps))
    whole = where(rule.picks("away"), away, r.round(steps + first)) + (offset - first)
    return to_integer(saturated(where(r.isnan(whole), offset, whole), dtype), dtype)
