"""Between quantised integers and the real numbers that they stand for."""

from collections.abc import Callable, Sequence
from typing import Any

from backends.expressions import fixed_point
from backends.expressions import real_ops as r
from backends.expressions.activations import identity
from backends.expressions.image_ops import saturated, to_integer
from backends.expressions.values import INT32, Choice, Scalars, Value, fma, where
from conformance.spec.dtypes import FLOAT32, DType
from conformance.spec.model import Spec
from conformance.spec.quantization import ALL_ROUNDINGS, FIXED_POINT, ROUNDINGS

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


def or_in_fixed_point(usual: Value, whole: Value, scalars: Scalars) -> Value:
    """The usual result, unless the rounding asks for the fixed-point output stage on this int32."""

    def staged() -> Value:
        return fixed_point.stored(fixed_point.rescaled(whole, scalars["ratio"]), scalars["out_zero_point"], usual.dtype)

    return usual.trace.rarely(_in_fixed_point(scalars), usual, staged)


def channel_ratio(channel_scale: Value, scalars: Scalars) -> Value:
    """The `ratio` of an output stage for a channel whose weights have a further scale of their own."""
    x_scale, weight_scale, out_scale = (scalars[name] for name in ("x_scale", "weight_scale", "out_scale"))
    product = (x_scale.to(FLOAT32) * (weight_scale.to(FLOAT32) * channel_scale.to(FLOAT32))).to(out_scale.dtype)
    quotient = product / out_scale
    if quotient.dtype == FLOAT32:
        # OpenCL's float32 division may be 2.5 ULP off, which would change the multiplier.
        quotient = where(r.isfinite(quotient), quotient + fma(-quotient, out_scale, product) / out_scale, quotient)
    return where(_in_fixed_point(scalars), quotient, scalars["ratio"] * channel_scale.to(out_scale.dtype))


def _in_fixed_point(scalars: Scalars) -> Value:
    return Choice(scalars["rounding"], ALL_ROUNDINGS).picks(FIXED_POINT)
