"""The inner loops of a product of matrices. Each adds left × right to sums whose rows are contiguous.

All take the fields of `_Product`, on operands that have the accumulator's dtype.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from backends.expressions.values import Value
from backends.numba_set.compiler import loop_address
from backends.numba_set.emitting import Registers, at, counting
from backends.numba_set.lanes import I32, I64, Lanes, register_bytes
from conformance.spec.dtypes import NAMES, DType

TILES, DOTS, SCALED_ROWS = range(3)
"""The forms of the loop."""
LINES_AT_ONCE = 4
"""Of the right factor, in the forms for few rows. They share each load of the left factor, or of the sums."""


class _Product(NamedTuple):
    """Addresses, counts, and strides in bytes."""

    left: Any
    left_row: Any
    left_term: Any
    rows: Any
    right: Any
    right_pitch: Any
    columns: Any
    terms: Any
    sums: Any
    sums_pitch: Any


def tile_shape(dtype: DType) -> tuple[int, int]:
    """The rows and columns that are summed at once: as many as leave registers for the operands."""
    return 8 if register_bytes() == 64 else 6, 2 * register_bytes() // dtype.itemsize


@cache
def product_loop(form: int, dtype: DType) -> int:
    emit = {TILES: _emit_tiles, DOTS: _emit_dots, SCALED_ROWS: _emit_scaled_rows}[form]
    name = f"product {emit.__name__.removeprefix('_emit_')} {NAMES[dtype]}"
    return loop_address(name, lambda builder, arguments: emit(dtype, builder, _Product(*arguments)))


def load_real(lanes: Lanes, address: ir.Value, dtype: DType) -> Value:
    value = lanes.load(address, dtype)
    assert isinstance(value, Value)
    return value


def _zeros(lanes: Lanes, dtype: DType, count: int) -> Registers:
    return Registers(lanes, [lanes.constant(dtype.type(0), dtype)] * count)


def _clamped(builder: ir.IRBuilder, first: ir.Value, count: int, size: ir.Value) -> list[ir.Value]:
    """So many indices from `first` on. Past the end the last is used again."""
    indices, last = [builder.add(first, I64(step)) for step in range(count)], builder.sub(size, I64(1))
    return [builder.select(builder.icmp_signed("<", index, last), index, last) for index in indices]


@contextmanager
def _counting_between(builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, step: int) -> Iterator[ir.Value]:
    with cgutils.for_range_slice(builder, start, stop, I64(step)) as (index, _):
        yield index


def _body_and_tail(builder: ir.IRBuilder, size: ir.Value, step: int) -> list[tuple[ir.Value, ir.Value, int]]:
    """The range of the whole steps, and that of the rest. The step is a power of two."""
    whole = builder.and_(size, I64(-step))
    return [(I64(0), whole, step), (whole, size, 1)]


def _emit_tiles(dtype: DType, builder: ir.IRBuilder, product: _Product) -> None:
    """The right factor is terms × columns. It and the sums have room for whole tiles."""
    height, width = tile_shape(dtype)
    lanes = Lanes(builder, width)
    with counting(builder, product.columns, width) as column, counting(builder, product.rows, height) as top:
        rows = [
            at(builder, product.left, row, product.left_row) for row in _clamped(builder, top, height, product.rows)
        ]
        panel, totals = at(builder, product.right, column, dtype.itemsize), _zeros(lanes, dtype, height)
        with counting(builder, product.terms) as term:
            right = load_real(lanes, at(builder, panel, term, product.right_pitch), dtype)
            factors = [lanes.repeat(at(builder, row, term, product.left_term), dtype) for row in rows]
            totals.set([lanes.multiply_add(right, *pair) for pair in zip(factors, totals.get(), strict=True)])
        corner = at(builder, at(builder, product.sums, top, product.sums_pitch), column, dtype.itemsize)
        for row, total in enumerate(totals.get()):
            target = at(builder, corner, I64(row), product.sums_pitch)
            lanes.store(target, load_real(lanes, target, dtype) + total, dtype)


def _emit_dots(dtype: DType, builder: ir.IRBuilder, product: _Product) -> None:
    """Both factors are contiguous along the terms. A row of the sums has room for whole groups of columns."""
    scalar = Lanes(builder, 1)
    with counting(builder, product.columns, LINES_AT_ONCE) as first, counting(builder, product.rows) as row:
        columns = _clamped(builder, first, LINES_AT_ONCE, product.columns)
        lines = [at(builder, product.right, column, product.right_pitch) for column in columns]
        left = at(builder, product.left, row, product.left_row)
        corner = at(builder, at(builder, product.sums, row, product.sums_pitch), first, dtype.itemsize)
        for start, stop, width in _body_and_tail(builder, product.terms, tile_shape(dtype)[1]):
            lanes = Lanes(builder, width)
            totals = _zeros(lanes, dtype, LINES_AT_ONCE)
            with _counting_between(builder, start, stop, width) as term:
                shared, *factors = (
                    load_real(lanes, at(builder, x, term, dtype.itemsize), dtype) for x in (left, *lines)
                )
                totals.set([lanes.multiply_add(shared, *pair) for pair in zip(factors, totals.get(), strict=True)])
            for column, total in enumerate(totals.get()):
                target = at(builder, corner, I64(column), dtype.itemsize)
                across = scalar.splat(_sum_of_lanes(lanes, total), dtype)
                scalar.store(target, load_real(scalar, target, dtype) + across, dtype)


def _sum_of_lanes(lanes: Lanes, total: Value) -> ir.Value:
    for distance in (1 << power for power in reversed(range(lanes.width.bit_length() - 1))):
        total = total + lanes.shuffle(total, total, [lane ^ distance for lane in range(lanes.width)])
    return lanes.builder.extract_element(total.code, I32(0))


def _emit_scaled_rows(dtype: DType, builder: ir.IRBuilder, product: _Product) -> None:
    """The right factor is terms × columns, and is read in the order in which it lies."""
    for start, stop, count in _body_and_tail(builder, product.terms, LINES_AT_ONCE):
        with _counting_between(builder, start, stop, count) as first, counting(builder, product.rows) as row:
            terms = [builder.add(first, I64(step)) for step in range(count)]
            left = at(builder, product.left, row, product.left_row)
            lines = [at(builder, product.right, term, product.right_pitch) for term in terms]
            for first_column, end, width in _body_and_tail(builder, product.columns, tile_shape(dtype)[1]):
                lanes = Lanes(builder, width)
                factors = [lanes.repeat(at(builder, left, term, product.left_term), dtype) for term in terms]
                with _counting_between(builder, first_column, end, width) as column:
                    in_column = partial(at, builder, index=column, step=dtype.itemsize)
                    target = in_column(at(builder, product.sums, row, product.sums_pitch))
                    total = load_real(lanes, target, dtype)
                    for factor, line in zip(factors, lines, strict=True):
                        total = lanes.multiply_add(factor, load_real(lanes, in_column(line), dtype), total)
                    lanes.store(target, total, dtype)
