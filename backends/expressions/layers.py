"""The elementwise steps of batch norm and of convolutions."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from backends.expressions import real_ops as r
from backends.expressions.activations import lu_bounded_relu
from backends.expressions.maps import Map
from backends.expressions.quantized import from_steps
from backends.expressions.values import INT32, Scalars, Value, fma, working_dtype
from conformance.spec.axes import Params
from conformance.spec.dtypes import FLOAT32, FLOAT64, DType, is_inexact
from conformance.spec.quantization import ROUNDINGS


@cache
def channel_factor(dtype: DType, stored: tuple[DType, ...], has_float64: bool) -> Map:
    """gamma / sqrt(var + epsilon), from var and gamma."""
    real = FLOAT64 if has_float64 else FLOAT32

    def compute(operands: Sequence[Value], scalars: Scalars) -> list[Value]:
        var, gamma = (operand.to(real) for operand in operands)
        return [gamma / r.sqrt(var + scalars["epsilon"])]

    return Map("channel_factor", stored, (working_dtype(dtype),), (("epsilon", real),), compute)


@cache
def channel_affine(dtype: DType, stored: tuple[DType, ...]) -> Map:
    """(x - mean) * factor + beta, within limits."""
    real = working_dtype(dtype)

    def compute(operands: Sequence[Value], scalars: Scalars) -> list[Value]:
        x, mean, factor, beta = (operand.to(real) for operand in operands)
        return [lu_bounded_relu(fma(x - mean, factor, beta), scalars["upper"], scalars["lower"])]

    return Map("channel_affine", stored, (dtype,), (("lower", real), ("upper", real)), compute)


def activation_limits(params: Params) -> dict[str, float]:
    activation = params["activation"]
    return {
        "lower": {"identity": -math.inf, "lu_bounded_relu": params["lower"]}.get(activation, 0),
        "upper": params["upper"] if activation in ("bounded_relu", "lu_bounded_relu") else math.inf,
    }


class ConvolutionSteps(NamedTuple):
    """What comes before and after the sums of products."""

    accumulator: DType
    x: Map
    weight: Map
    bias: Map
    finish: Map


@cache
def convolution_steps(dtype: DType, stored: tuple[DType, ...], has_float64: bool) -> ConvolutionSteps:
    accumulator = working_dtype(dtype) if is_inexact(dtype) else INT32

    def widening(own: DType, zero_point: str | None) -> Map:
        if is_inexact(dtype) or zero_point is None:
            return Map("convert", (own,), (accumulator,), (), lambda x, _: [x[0].to(accumulator)])
        fields = ((zero_point, INT32),)
        return Map(zero_point, (own,), (INT32,), fields, lambda x, scalars: [x[0].to(INT32) - scalars[zero_point]])

    def requantize(total: Sequence[Value], scalars: Scalars) -> list[Value]:
        steps = total[0].to(scalars["ratio"].dtype) * scalars["ratio"]
        return [from_steps(steps, scalars["out_zero_point"], scalars["rounding"], dtype)]

    finish = Map("convert", (accumulator,), (dtype,), (), lambda total, _: total)
    if not is_inexact(dtype):
        fields = (("ratio", FLOAT64 if has_float64 else FLOAT32), ("out_zero_point", INT32), ("rounding", INT32))
        finish = Map("requantize_sums", (INT32,), (dtype,), fields, requantize)
    x, weight, bias = map(widening, stored, ("x_zero_point", "weight_zero_point", None))
    return ConvolutionSteps(accumulator, x, weight, bias, finish)


def convolution_scalars(params: Params) -> dict[str, Any]:
    if "out_scale" not in params:
        return {}
    ratio = params["x_scale"] * params["weight_scale"] / params["out_scale"]
    return {**params, "ratio": ratio, "rounding": ROUNDINGS.index(params["rounding"])}
