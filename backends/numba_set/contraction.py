"""Runs a product of matrices over any layout, a block of results at a time.

With many rows, the right factor is packed into panels that stay in the first-level cache while the rows pass. With
few, as when a model decodes, packing would cost more than the sums, so the matrix is read once as it lies.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from backends.calls import Call, Run
from backends.expressions.products import accumulator_for, conversion
from backends.numba_set import panels, threads
from backends.numba_set.compiler import driver, helper
from backends.numba_set.contraction_loops import DOTS, LINES_AT_ONCE, SCALED_ROWS, TILES, product_loop, tile_shape
from backends.numba_set.map_loops import WIDEST
from backends.numba_set.memory import address_of, call, data_of, keep_alive, offset_of
from backends.numba_set.panels import CACHE_LINE, CONVERT, COPY, SIZE, STAGED_SIZE, STRIDES, even_part
from backends.products import ProductPlan, plan_product
from conformance.spec.dtypes import Array, DType

_FEW_ROWS = 4
_MOST_ROWS, _MOST_COLUMNS = 240, 256
"""With these, a block of the sums and one of the left factor stay in the second-level cache."""
_PANEL_BYTES = 1 << 14
_LONGEST_LINE = 1 << 12
"""Of a matrix that is read as it lies, in elements. Its lines pass an equally long one, which should stay cached."""
_PRODUCTS_PER_ELEMENT = 32
"""As much work as one element of an elementwise op. With few rows, each element of the matrix counts for more."""

# A plan is these numbers, a record for each of the left factor, the right one and the output, and the stack's loops.
(
    _LOOP, _FORM, _ROWS, _COLUMNS, _TERMS, _ROW_BLOCK, _COLUMN_BLOCK, _TERM_BLOCK, _STRIP, _STAGES_LEFT, _STAGES_RIGHT,
    _SUMS_PITCH, _RANK, _LEFT_AT, _RIGHT_AT, _RAW_AT, _SCRATCH, _RECORDS,
) = range(18)  # fmt: skip
_LINE, _TERM, _OFFSET, _RECORD = range(STRIDES, STRIDES + 4)
_LEFT, _RIGHT, _OUT, _STACK = range(_RECORDS, _RECORDS + 4 * _RECORD, _RECORD)
_OUT_ROW, _OUT_COLUMN = _OUT + _LINE, _OUT + _TERM


@helper
def _add_block(plan: Any, scratch: int, left: int, right: int, rows: int, columns: int, terms: int) -> None:
    size, raw = plan[_OUT + STAGED_SIZE], scratch + plan[_RAW_AT]
    factor = (left, plan[_LEFT + _LINE], plan[_LEFT + _TERM])
    if plan[_STAGES_LEFT]:
        panels.stage(plan, np.int64(_LEFT), factor, rows, terms, scratch + plan[_LEFT_AT], terms, raw)
        factor = (scratch + plan[_LEFT_AT], terms * size, size)
    for first in range(0, columns, plan[_STRIP]):
        count, start = min(plan[_STRIP], columns - first), right + first * plan[_RIGHT + _LINE]
        if plan[_FORM] == DOTS:
            source, shape = (start, plan[_RIGHT + _LINE], plan[_RIGHT + _TERM]), (count, terms, terms)
        else:
            source, shape = (start, plan[_RIGHT + _TERM], plan[_RIGHT + _LINE]), (terms, count, plan[_STRIP])
        if plan[_STAGES_RIGHT]:
            panels.stage(plan, np.int64(_RIGHT), source, shape[0], shape[1], scratch + plan[_RIGHT_AT], shape[2], raw)
            source = (scratch + plan[_RIGHT_AT], shape[2] * size, size)
        sums = (scratch + first * size, plan[_SUMS_PITCH] * size)
        call(plan[_LOOP], (*factor, rows, source[0], source[1], count, terms, *sums))


@helper
def _matrix_at(plan: Any, position: int, array: int, matrix: int) -> int:
    """`position` counts the records."""
    rank = plan[_RANK]
    start = data_of(array) + plan[_RECORDS + position * _RECORD + _OFFSET]
    return start + offset_of(plan, matrix, np.int64(_STACK), _STACK + (position + 1) * rank, rank)


def _run_blocks(plan: Any, first: int, last: int, left: int, right: int, out: int) -> None:
    """The operands are ids. The scratch memory starts with the sums."""
    memory = np.empty(plan[_SCRATCH] + CACHE_LINE, np.uint8)
    scratch, pitch, size = (address_of(memory, 0) + CACHE_LINE - 1) & -CACHE_LINE, plan[_SUMS_PITCH], plan[_OUT + SIZE]
    # The spare columns of a panel are multiplied too, which is slow on some processors if they hold subnormals.
    panels.clear(scratch + plan[_RIGHT_AT], plan[_RAW_AT] - plan[_RIGHT_AT])
    across, down = -(-plan[_COLUMNS] // plan[_COLUMN_BLOCK]), -(-plan[_ROWS] // plan[_ROW_BLOCK])
    for block in range(first, last):
        matrix = block // across // down
        row, column = block // across % down * plan[_ROW_BLOCK], block % across * plan[_COLUMN_BLOCK]
        rows, columns = min(plan[_ROW_BLOCK], plan[_ROWS] - row), min(plan[_COLUMN_BLOCK], plan[_COLUMNS] - column)
        left_at = _matrix_at(plan, np.int64(0), left, matrix) + row * plan[_LEFT + _LINE]
        right_at = _matrix_at(plan, np.int64(1), right, matrix) + column * plan[_RIGHT + _LINE]
        out_at = _matrix_at(plan, np.int64(2), out, matrix) + row * plan[_OUT_ROW] + column * plan[_OUT_COLUMN]
        panels.clear(scratch, plan[_LEFT_AT])
        for term in range(0, plan[_TERMS], plan[_TERM_BLOCK]):
            starts = (left_at + term * plan[_LEFT + _TERM], right_at + term * plan[_RIGHT + _TERM])
            _add_block(plan, scratch, starts[0], starts[1], rows, columns, min(plan[_TERM_BLOCK], plan[_TERMS] - term))
        results = scratch
        if plan[_OUT + CONVERT]:
            results += plan[_RAW_AT]
            panels.convert(plan, np.int64(_OUT), rows * pitch, scratch, results)
        target = (out_at, plan[_OUT_ROW], plan[_OUT_COLUMN])
        panels.copy(plan[_OUT + COPY], rows, columns, target, (results, pitch * size, size))
    keep_alive(memory)


class _Blocks(NamedTuple):
    rows: int
    columns: int
    terms: int
    strip: int
    """The columns of the right factor that are staged at once."""


def _oriented(plan: ProductPlan, width: int) -> tuple[ProductPlan, int]:
    """With the form of loop that suits it. `width` is that of a tile."""
    plan = plan if plan.left.lines <= plan.right.lines else plan.transposed()
    if plan.left.lines <= _FEW_ROWS:
        return plan, DOTS if plan.right.lies_along_terms or plan.right.lines < width else SCALED_ROWS
    # The left factor is read in place, so it should be the larger one unless that packs without a transposition.
    return plan.transposed() if plan.right.lies_along_terms else plan, TILES


def _blocks(plan: ProductPlan, form: int, accumulator: DType, pieces: int) -> _Blocks:
    """There are at least about `pieces` of them, so that every thread has work."""
    (height, width), rows, columns = tile_shape(accumulator), plan.left.lines, plan.right.lines
    panel, pieces = _PANEL_BYTES // accumulator.itemsize, -(-pieces // plan.stack.size)
    if form == TILES:
        row_pieces, column_pieces = (pieces, 1) if rows >= columns else (1, pieces)
        row_block = even_part(-(-rows // row_pieces), _MOST_ROWS, height)
        column_block = even_part(-(-columns // column_pieces), _MOST_COLUMNS, width)
        return _Blocks(row_block, column_block, even_part(plan.terms, panel // width, WIDEST), width)
    if form == DOTS:
        column_block = even_part(-(-columns // pieces), _MOST_COLUMNS, LINES_AT_ONCE)
        return _Blocks(rows, column_block, even_part(plan.terms, _LONGEST_LINE, WIDEST), LINES_AT_ONCE)
    column_block = even_part(-(-columns // pieces), _LONGEST_LINE, WIDEST)
    return _Blocks(rows, column_block, max(panel // column_block // LINES_AT_ONCE, 1) * LINES_AT_ONCE, column_block)


def prepare(kernels: Any, call: Call[Array]) -> Run:
    arrays, accumulator = (*call.inputs, *call.outputs), accumulator_for(call.signature.result_dtype)
    plan, form = _oriented(plan_product(*arrays), tile_shape(accumulator)[1])
    left, right, size = plan.left, plan.right, accumulator.itemsize
    work = plan.results * plan.terms // (_PRODUCTS_PER_ELEMENT if form == TILES else _FEW_ROWS) + plan.results
    blocks = _blocks(plan, form, accumulator, threads.pieces_for(work, plan.results))

    records = [
        panels.record(
            conversion(arrays[factor.operand].dtype, accumulator),
            (factor.line_stride, factor.term_stride, plan.offsets[factor.operand]),
        )
        for factor in (left, right)
    ]
    result_strides = (left.result_stride, right.result_stride, plan.offsets[-1])
    records.append(panels.record(conversion(accumulator, arrays[-1].dtype), result_strides, is_output=True))
    stages_left = bool(records[0][CONVERT]) or (form != SCALED_ROWS and left.term_stride != 1)
    is_contiguous = (right.term_stride if form == DOTS else right.line_stride) == 1
    stages_right = bool(records[1][CONVERT]) or form == TILES or not is_contiguous

    # An odd number of cache lines, so that the rows of a tile fall in different sets.
    pitch = (blocks.columns * size // CACHE_LINE | 1) * CACHE_LINE // size if form == TILES else blocks.columns
    counts = [blocks.rows * pitch, blocks.rows * blocks.terms * stages_left, blocks.terms * blocks.strip * stages_right]
    numbers = [product_loop(form, accumulator), form, left.lines, right.lines, plan.terms, *blocks]
    numbers += [stages_left, stages_right, pitch, len(plan.stack.shape), *panels.regions([*counts, max(counts)], size)]
    numbers += [number for record in records for number in record]
    numbers += plan.stack.shape
    numbers += [
        stride * arrays[operand].itemsize for operand in plan.operands for stride in plan.stack.strides[operand]
    ]

    units = plan.stack.size * -(-left.lines // blocks.rows) * -(-right.lines // blocks.columns)
    run_blocks = partial(driver(_run_blocks, allocates=True), np.array(numbers, np.int64))
    run = threads.spread(run_blocks, units, work, len(arrays), len(arrays))
    return run if left.operand == 0 else lambda x1, x2, out: run(x2, x1, out)
