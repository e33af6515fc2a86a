"""The inner loops of elementwise ops, and the copies that feed them. They see only contiguous vectors."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from backends.expressions import expression_for
from backends.expressions.convert import astype, widened
from backends.expressions.values import Number, working_dtype
from backends.numba_set.compiler import loop_address
from backends.numba_set.functions import FUNCTIONS, version
from backends.numba_set.lanes import I64, POINTER, Lanes, register_bytes
from conformance.spec.dtypes import FLOAT32, FLOAT64, KINDS, NAMES, DType
from conformance.spec.fields import pick
from conformance.spec.model import EXACT, Spec

_ROUNDED_ONCE = ("divide", "reciprocal", "sqrt")
"""Single instructions in float32, though OpenCL's limits allow them more error."""
_WIDE_QUOTIENT = ("floor_divide", "divmod")


class Loop(NamedTuple):
    address: int
    width: int
    """It takes a whole number of vectors of this many elements."""


def at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, step: Any) -> ir.Value:
    return builder.add(address, builder.mul(index, I64(step) if isinstance(step, int) else step))


def _needs_float64(spec: Spec, dtype: DType) -> bool:
    """A float32 formula of several roundings would miss 1 ULP."""
    if working_dtype(dtype) != FLOAT32:
        return False
    rounds = (pick(spec.bound, dtype) or EXACT) > EXACT or spec.name in _WIDE_QUOTIENT
    return rounds and (KINDS[dtype] == "complex" or not (spec.name in _ROUNDED_ONCE or version(spec.name, "32")))


@cache
def elementwise_loop(
    spec: Spec,
    stored: tuple[DType, ...],
    dtypes: tuple[DType, ...],
    result: DType,
    choices: tuple[tuple[str, Any], ...],
) -> Loop:
    """`loop(count, addresses)`. Operands, then numeric parameters, are `stored` in one dtype and used in another."""
    dtype = next(own for own, operand in zip(dtypes, spec.inputs, strict=False) if not operand.dtype)
    expression, wide = expression_for(spec.name, dtype), _needs_float64(spec, dtype)
    assert expression is not None
    # Two registers of the working dtype at once hide each other's latency.
    narrowest = max(working_dtype(own).itemsize for own in (*stored, result))
    width = 4 if KINDS[dtype] == "complex" else min(2 * register_bytes() // narrowest, 32)

    def emit(builder: ir.IRBuilder, arguments: list[ir.Value]) -> None:
        lanes = Lanes(builder, width, FUNCTIONS)
        lanes.spare_precision = wide
        table = builder.inttoptr(arguments[1], I64.as_pointer())
        addresses = [builder.load(builder.gep(table, [I64(i)])) for i in range(len(stored) + len(spec.outputs))]
        with cgutils.for_range_slice(builder, I64(0), arguments[0], I64(width)) as (index, _):
            loaded = [
                lanes.load(at(builder, address, index, own.itemsize), own)
                for address, own in zip(addresses, stored, strict=False)
            ]
            operands: Sequence[Number] = [
                x if own == to else astype(x, to) for x, own, to in zip(loaded, stored, dtypes, strict=True)
            ]
            results = expression(*(widened(x, FLOAT64) if wide else x for x in operands), **dict(choices))
            for address, value in zip(
                addresses[len(stored) :], results if isinstance(results, tuple) else [results], strict=True
            ):
                lanes.store(at(builder, address, index, result.itemsize), value, result)

    names = [spec.name, *(NAMES[own] for own in (*stored, dtype, result)), *(str(value) for _, value in choices)]
    return Loop(loop_address(" ".join([*names, "wide" * wide]), emit), width)


@cache
def copy_loop(itemsize: int) -> int:
    """`copy(rows, columns, target, its row and column strides, source, its strides)`, in bytes."""
    return loop_address(f"copy {itemsize}", partial(_emit_copy, itemsize))


def _emit_copy(size: int, builder: ir.IRBuilder, arguments: list[ir.Value]) -> None:
    rows, columns, target, target_row, target_step, source, source_row, source_step = arguments[:8]
    element, done = ir.IntType(8 * size), builder.append_basic_block()

    def copy(to_step: Any, from_step: Any) -> None:
        with cgutils.for_range(builder, rows) as row:
            to, origin = (
                builder.inttoptr(at(builder, base, row.index, pitch), POINTER)
                for base, pitch in ((target, target_row), (source, source_row))
            )
            with cgutils.for_range(builder, columns) as column:
                to, origin = (
                    builder.bitcast(builder.gep(base, [builder.mul(column.index, step)]), element.as_pointer())
                    for base, step in ((to, to_step), (origin, from_step))
                )
                builder.store(builder.load(origin, align=1), to, align=1)
        builder.branch(done)

    # Steps that the compiler knows let it vectorise.
    for known in ((size, size), (size, 0), (size, -size), (-size, size), (size, 2 * size)):
        matches = [
            builder.icmp_signed("==", step, I64(value))
            for step, value in zip((target_step, source_step), known, strict=True)
        ]
        with builder.if_then(builder.and_(*matches)):
            copy(*map(I64, known))
    copy(target_step, source_step)
    builder.position_at_end(done)
