"""Elementwise computations, ready for a set to compile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from backends.expressions import activations, complex_ops, image_ops, quantized, real_ops
from backends.expressions.convert import astype, widened
from backends.expressions.values import INT32, Choice, Fields, Number, Scalars, working_dtype
from conformance.spec.axes import Params
from conformance.spec.dtypes import FLOAT32, FLOAT64, KINDS, NAMES, DType, is_inexact
from conformance.spec.model import Spec

Compute = Callable[[Sequence[Any], Scalars], Sequence[Number]]


@dataclass(frozen=True)
class Map:
    """Two that are equal compute the same, so `name` must say whatever the other fields do not."""

    name: str
    inputs: tuple[DType, ...]
    """As they lie in memory."""
    outputs: tuple[DType, ...]
    scalars: Fields
    compute: Compute = field(compare=False)
    spare_precision: bool = False

    def __str__(self) -> str:
        dtypes = (*self.inputs, *self.outputs, *(dtype for _, dtype in self.scalars[:1]))
        return " ".join([self.name, *(NAMES[dtype] for dtype in dtypes), "wide" * self.spare_precision])


def expression_for(op: str, dtype: DType) -> Callable[..., Any] | None:
    """The function of the op's name, among those for the dtype's kind. A quantised op has that of its real op."""
    modules = [complex_ops] if KINDS[dtype] == "complex" else [real_ops, activations, image_ops, quantized]
    found = (getattr(module, op.removeprefix("quantized_"), None) for module in modules)
    return astype if op == "astype" else next(filter(None, found), None)


def scalar_values(spec: Spec, params: Params) -> dict[str, Any]:
    """Parameters as the numbers that a kernel is passed, so that one kernel serves all their values."""
    choices = {name: own.choices.index(params[name]) for name, own in spec.parameters.items() if own.type == "choice"}
    return {**params, **choices}


@cache
def op_map(spec: Spec, dtype: DType, stored: tuple[DType, ...], results: tuple[DType, ...], wide: bool) -> Map:
    """With `wide`, real numbers are float64, though the result is narrower."""
    expression, dtypes = expression_for(spec.name, dtype), spec.input_dtypes(dtype)
    assert expression is not None
    real = FLOAT64 if wide else working_dtype(dtype) if is_inexact(dtype) else FLOAT32
    kinds = {"float": real, "scale": real, "int": INT32, "choice": INT32, "bool": INT32}
    scalars = tuple((name, kinds[param.type]) for name, param in spec.parameters.items() if param.type in kinds)

    def compute(loaded: Sequence[Any], values: Scalars) -> Sequence[Number]:
        operands: list[Any] = [
            x if own == to else astype(x, to) for x, own, to in zip(loaded, stored, dtypes, strict=True)
        ]
        operands = [x.to(real) if spec.rounded else widened(x, FLOAT64) if wide else x for x in operands]
        keywords: dict[str, Any] = {
            name: Choice(values[name], param.choices) if param.type == "choice" else values.get(name, results[0])
            for name, param in spec.parameters.items()
        }
        keywords |= {"dtype": results[0]} if spec.rounded else {}
        if spec.quantized:
            return [quantized.on_real_values(spec, expression, operands, keywords, results[0])]
        computed = expression(*operands, **keywords)
        computed = computed if isinstance(computed, tuple) else (computed,)
        return list(map(image_ops.to_integer, computed, results)) if spec.rounded else computed

    return Map(f"{spec.name} {NAMES[dtype]}", stored, results, scalars, compute, wide and dtype != FLOAT64)
