"""Runs a scan, reduction or softmax over any layout.

Where neighbouring lines lie side by side in memory, or are short, each lane takes a line. Otherwise the lanes
share one line.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from backends.expressions.folds import SCALARS
from backends.layout import AxisPlan
from backends.numba_set import threads
from backends.numba_set.compiler import driver
from backends.numba_set.fold_loops import (
    ABSORB,
    FINISH,
    HEADER_BYTES,
    JOIN,
    LANE_BYTES,
    MERGE,
    RESET,
    SCAN_LINE,
    SCAN_ROWS,
)
from backends.numba_set.loops import Loop, copy_loop
from backends.numba_set.memory import call, data_of, offset_of, stack_bytes
from conformance.spec.dtypes import Array
from conformance.spec.families import Params

_MOST_LINES = 2048
_BUFFERED = 2048
"""Elements in each scratch buffer."""
_SCRATCH = 16 * _BUFFERED
_STREAMS = 4
"""Rows that are read at once. More would evict each other when their stride is a power of two."""
_SHORT_LINE = 48
_GATHER, _JOIN, _MERGE, _FINISH = 1, 2, 4, 8
_REDUCTION, _SCAN, _SOFTMAX = range(3)
_FAMILIES = {"reduction": _REDUCTION, "scan": _SCAN, "softmax": _SOFTMAX}

# A plan is these numbers, then the sizes, input strides and output strides of the outer axes across and along.
(
    _LOOP, _WIDTH, _FAMILY, _TILE, _LINES, _RUN, _ACROSS_RANK, _ALONG_RANK,
    _X_COPY, _X_SIZE, _X_OFFSET, _X_ACROSS, _X_ALONG,
    _OUT_COPY, _OUT_SIZE, _OUT_OFFSET, _OUT_ACROSS, _OUT_ALONG, _AXES,
) = range(19)  # fmt: skip


@register_jitable(error_model="numpy")
def _sweep(plan: Any, mode: int, state: int, x: int, out: int, lines: int, start: int, stop: int) -> None:
    """Feeds the elements from `start` to `stop` of some lines to the loop."""
    x_buffer, out_buffer = stack_bytes(_SCRATCH), stack_bytes(_SCRATCH)
    width, x_size, out_size, rank = plan[_WIDTH], plan[_X_SIZE], plan[_OUT_SIZE], plan[_ALONG_RANK]
    x_step, out_step, axes = plan[_X_ALONG], plan[_OUT_ALONG], _AXES + 3 * plan[_ACROSS_RANK]
    while start < stop:
        run, inside = start // plan[_RUN], start % plan[_RUN]
        count = min(plan[_RUN] - inside, stop - start)
        x_at = x + inside * x_step + offset_of(plan, run, axes, axes + rank, rank)
        out_at = out + inside * out_step + offset_of(plan, run, axes, axes + 2 * rank, rank)
        if plan[_TILE] > 1:
            vectors, valid = -(-lines // width), 0
            x_direct = plan[_X_ACROSS] == x_size and lines == vectors * width
            out_direct = mode == ABSORB or (plan[_OUT_ACROSS] == out_size and lines == vectors * width)
            rows = count = min(
                count, max(_STREAMS, _BUFFERED // lines) if x_direct and out_direct else _BUFFERED // (vectors * width)
            )
            x_pitch = x_step if x_direct else vectors * width * x_size
            out_pitch = out_step if out_direct else vectors * width * out_size
            gather = (count, lines, x_buffer, x_pitch, x_size, x_at, x_step, plan[_X_ACROSS])
            scatter = (count, lines, out_at, out_step, plan[_OUT_ACROSS], out_buffer, out_pitch, out_size)
        else:
            x_direct = x_step == x_size and count >= width
            out_direct = mode == ABSORB or (out_step == out_size and count >= width)
            rows = max((count if x_direct and out_direct else min(count, _BUFFERED)) // width, 1)
            vectors, valid = 1, min(count, width)
            count, x_pitch, out_pitch = rows * valid, width * x_size, width * out_size
            gather = (vectors, count, x_buffer, x_pitch, x_size, x_at, x_pitch, x_step)
            scatter = (vectors, count, out_at, out_pitch, out_step, out_buffer, out_pitch, out_size)
        if not x_direct:
            call(plan[_X_COPY], gather)
        source, target = x_at if x_direct else x_buffer, out_at if out_direct else out_buffer
        call(plan[_LOOP], (mode, state, rows, vectors, source, x_pitch, target, out_pitch, start, valid))
        if not out_direct:
            call(plan[_OUT_COPY], scatter)
        start += count


def _run_lines(
    plan: Any, stages: int, x: int, out: int, block: int, other: int, first: int, last: int, start: int, stop: int
) -> None:
    """Takes tiles of lines through some stages. `x`, `out` and the state blocks are the ids of arrays."""
    results, state, rank = stack_bytes(_SCRATCH), data_of(block), plan[_ACROSS_RANK]
    loop, tiles = plan[_LOOP], -(-plan[_LINES] // plan[_TILE])
    for tile in range(first, last):
        outer, line = tile // tiles, tile % tiles * plan[_TILE]
        lines = min(plan[_TILE], plan[_LINES] - line)
        vectors = -(-lines // plan[_WIDTH])
        x_at = data_of(x) + plan[_X_OFFSET] + line * plan[_X_ACROSS] + offset_of(plan, outer, _AXES, _AXES + rank, rank)
        out_at = (
            data_of(out)
            + plan[_OUT_OFFSET]
            + line * plan[_OUT_ACROSS]
            + offset_of(plan, outer, _AXES, _AXES + 2 * rank, rank)
        )
        if stages & _GATHER:
            call(loop, (RESET, state, 0, vectors))
            mode = ABSORB if plan[_FAMILY] != _SCAN else SCAN_ROWS if plan[_TILE] > 1 else SCAN_LINE
            _sweep(plan, np.int64(mode), state, x_at, out_at, lines, start, stop)
        if stages & _JOIN:
            call(loop, (JOIN, state, 0, vectors, data_of(other)))
        if stages & _MERGE and plan[_TILE] == 1:
            call(loop, (MERGE, state, 0, vectors))
        if stages & _FINISH and plan[_FAMILY] == _SOFTMAX:
            _sweep(plan, np.int64(FINISH), state, x_at, out_at, lines, start, stop)
        elif stages & _FINISH:
            call(loop, (FINISH, state, 0, vectors, 0, 0, results))
            call(plan[_OUT_COPY], (1, lines, out_at, 0, plan[_OUT_ACROSS], results, 0, plan[_OUT_SIZE]))


def prepare(
    loop: Loop, family: str, layout: AxisPlan, x: Array, out: Array, params: Params
) -> Callable[[Array, Array], None]:
    """A function that runs the fold on any arrays with these shapes, strides and dtypes."""
    across, along, length = layout.across, layout.along, layout.along.size
    lines, closer = across.shape[-1], abs(across.strides[0][-1]) < abs(along.strides[0][-1])
    side_by_side = lines >= 4 and (closer or along.shape[-1] < _SHORT_LINE)
    tile = (_MOST_LINES if closer else 128) if side_by_side else 1
    numbers = [
        loop.address,
        loop.width,
        _FAMILIES[family],
        tile,
        lines,
        along.shape[-1],
        len(across.shape) - 1,
        len(along.shape) - 1,
    ]
    for operand, size in enumerate((x.itemsize, out.itemsize)):
        steps = (layout.offsets[operand], across.strides[operand][-1], along.strides[operand][-1])
        numbers += [copy_loop(size), size, *(step * size for step in steps)]
    for axes in (across, along):
        numbers += axes.shape[:-1]
        numbers += [
            step * array.itemsize for own, array in zip(axes.strides, (x, out), strict=True) for step in own[:-1]
        ]
    plan, run = np.array(numbers, np.int64), driver(_run_lines, 9)
    tiles = across.size // lines * -(-lines // tile)
    header = [{"count": length, **params}.get(name, 0) for name in (*SCALARS, "inclusive")]
    block_size = (HEADER_BYTES + LANE_BYTES * (min(tile, lines) + loop.width)) // 8

    def new_block() -> Array:
        block = np.empty(block_size)
        block[: len(header)] = header
        return block

    def whole_lines(x: Array, out: Array) -> None:
        def piece(_: int, first: int, last: int) -> None:
            block = new_block()
            run(
                plan,
                _GATHER if family == "scan" else _GATHER | _MERGE | _FINISH,
                id(x),
                id(out),
                id(block),
                0,
                first,
                last,
                0,
                length,
            )

        threads.split(tiles, threads.pieces_for(x.size, tiles), piece)

    def split_lines(x: Array, out: Array) -> None:
        blocks = [new_block() for _ in range(pieces)]

        def stage(stages: int, block: Array, start: int = 0, stop: int = 0, other: Any = None) -> None:
            run(plan, stages, id(x), id(out), id(block), id(other), own, own + 1, start, stop)

        for own in range(tiles):  # noqa: B007 (`stage` reads it)
            threads.split(length, pieces, lambda piece, start, stop: stage(_GATHER, blocks[piece], start, stop))
            for block in blocks[1:]:
                stage(_JOIN, blocks[0], other=block)
            stage(_MERGE | _FINISH * (family == "reduction"), blocks[0])
            if family == "softmax":
                threads.split(length, pieces, lambda _, start, stop: stage(_FINISH, blocks[0].copy(), start, stop))

    pieces = threads.pieces_for(x.size // tiles, length)
    return split_lines if family != "scan" and tiles < pieces else whole_lines
