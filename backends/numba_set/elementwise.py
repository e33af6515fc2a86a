"""Runs an elementwise loop over any layout, in tiles of the two innermost axes.

An operand that is contiguous in a tile is used in place. Any other passes through a scratch buffer.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from backends.layout import plan_elementwise
from backends.numba_set import threads
from backends.numba_set.compiler import driver
from backends.numba_set.loops import Loop, copy_loop
from backends.numba_set.memory import call, data_of, offset_of, peek, poke, stack_bytes
from conformance.spec.dtypes import Array

MOST_OPERANDS = 8
_SCRATCH = 1 << 15
"""Bytes for each operand."""
_RUN_BYTES = 1 << 13
_ALL_SCRATCH = MOST_OPERANDS * (_SCRATCH + 192)
_TABLES = 16 * MOST_OPERANDS

# A plan is these numbers, the sizes of the outer axes, and a record for each operand.
_LOOP, _WIDTH, _INPUTS, _OPERANDS, _OUTER_RANK, _ROWS, _COLUMNS, _TILE_ROWS, _TILE_COLUMNS, _SIZES = range(10)
_COPY, _ITEMSIZE, _OFFSET, _ROW_STRIDE, _COLUMN_STRIDE, _OUTER_STRIDES = range(6)


def _run_tiles(
    plan: Any, first: int, last: int, a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int
) -> None:
    arrays = (a, b, c, d, e, f, g, h)
    scratch, addresses = stack_bytes(_ALL_SCRATCH), stack_bytes(_TABLES)
    gathered_from = addresses + 8 * MOST_OPERANDS
    rank, width = plan[_OUTER_RANK], plan[_WIDTH]
    across, down = -(-plan[_COLUMNS] // plan[_TILE_COLUMNS]), -(-plan[_ROWS] // plan[_TILE_ROWS])
    last_rows = last_columns = 0
    for tile in range(first, last):
        band = tile // across
        row, column = band % down * plan[_TILE_ROWS], (tile - band * across) * plan[_TILE_COLUMNS]
        rows, columns = (min(plan[_TILE_ROWS], plan[_ROWS] - row), min(plan[_TILE_COLUMNS], plan[_COLUMNS] - column))
        for storing in range(2):
            for operand in range(plan[_INPUTS] * storing, plan[_OPERANDS]):
                own = _SIZES + rank + operand * (_OUTER_STRIDES + rank)
                size, pitch, step = plan[own + _ITEMSIZE], plan[own + _ROW_STRIDE], plan[own + _COLUMN_STRIDE]
                address = data_of(arrays[operand]) + plan[own + _OFFSET] + row * pitch + column * step
                if rank:
                    address += offset_of(plan, band // down, _SIZES, own + _OUTER_STRIDES, rank)
                # The buffers are staggered, or they would all fall in the same cache sets.
                buffer = scratch + operand * (_SCRATCH + 192)
                in_place = step == size and (rows == 1 or pitch == columns * size) and rows * columns & (width - 1) == 0
                poke(addresses + 8 * operand, address if in_place else buffer)
                if in_place:
                    poke(gathered_from + 8 * operand, 0)
                    continue
                walk = (rows, columns, buffer, columns * size, size, address, pitch, step)
                if rows > 1 and (columns < 8 or 0 < abs(pitch) < abs(step)):
                    walk = (columns, rows, buffer, size, columns * size, address, step, pitch)
                if storing:
                    call(plan[own + _COPY], (walk[0], walk[1], walk[5], walk[6], walk[7], walk[2], walk[3], walk[4]))
                elif operand < plan[_INPUTS]:
                    # A broadcast operand is still in its buffer from the tile before.
                    if rows != last_rows or columns != last_columns or peek(gathered_from + 8 * operand) != address:
                        call(plan[own + _COPY], walk)
                    poke(gathered_from + 8 * operand, address)
            if not storing:
                call(plan[_LOOP], (rows * columns, addresses))
        last_rows, last_columns = rows, columns


def _tile(rows: int, columns: int, strides: Sequence[Sequence[int]], itemsize: int, width: int) -> tuple[int, int]:
    transposed = rows >= 8 and any(0 < abs(own[-2]) < abs(own[-1]) for own in strides)
    if transposed and columns > 64:
        return _SCRATCH // itemsize // 128, 128
    run = _RUN_BYTES // itemsize
    if columns > run // 2:
        return 1, run
    # A whole number of vectors, where that is possible, so that contiguous operands need no copy.
    fitting = run // columns
    return fitting - fitting % width or fitting, columns


def prepare(loop: Loop, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[..., None]:
    """A function that runs the loop on any arrays with these shapes, strides and dtypes."""
    layout, arrays = plan_elementwise(inputs, outputs), [*inputs, *outputs]
    *outer, rows, columns = (1, *layout.loop.shape)[len(layout.loop.shape) > 1 :]
    strides = [
        [0] * (len(own) == 1) + [step * x.itemsize for step in own]
        for own, x in zip(layout.loop.strides, arrays, strict=True)
    ]
    tile = _tile(rows, columns, strides, max(x.itemsize for x in arrays), loop.width)
    numbers = [loop.address, loop.width, len(inputs), len(arrays), len(outer), rows, columns, *tile, *outer]
    for x, offset, own in zip(arrays, layout.offsets, strides, strict=True):
        numbers += [copy_loop(x.itemsize), x.itemsize, offset * x.itemsize, *own[-2:], *own[:-2]]
    plan, run = np.array(numbers, np.int64), driver(_run_tiles, 2 + MOST_OPERANDS)
    tiles, unused = (prod(outer) * -(-rows // tile[0]) * -(-columns // tile[1]), (0,) * (MOST_OPERANDS - len(arrays)))
    if (pieces := threads.pieces_for(layout.loop.size, tiles)) == 1:
        return lambda *operands: run(plan, 0, tiles, *map(id, operands), *unused)
    return lambda *operands: threads.split(
        tiles, pieces, lambda _, first, last: run(plan, first, last, *map(id, operands), *unused)
    )
