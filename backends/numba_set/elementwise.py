"""Runs an elementwise loop over any layout, in tiles of the two innermost axes.

An operand that is contiguous in a tile is used in place. Any other passes through a scratch buffer.
"""

from collections.abc import Sequence
from functools import partial
from math import gcd, prod
from typing import Any

import numpy as np

from backends.calls import Run
from backends.expressions.maps import Map
from backends.layout import plan_elementwise
from backends.numba_set import threads
from backends.numba_set.compiler import driver, helper
from backends.numba_set.copy_loops import copy_loop
from backends.numba_set.emitting import scalar_words
from backends.numba_set.map_loops import map_loop
from backends.numba_set.memory import address_of, call, data_of, offset_of, peek, poke, stack_bytes
from conformance.spec.axes import Params
from conformance.spec.dtypes import Array

MOST_OPERANDS = 6
_SCRATCH = 1 << 15
"""Bytes for each operand."""
_RUN_BYTES = 1 << 13
_STAGGERED = _SCRATCH + 192
"""Or the buffers would all fall in the same cache sets."""
_ALL_SCRATCH = MOST_OPERANDS * _STAGGERED
_TABLES = 3 * 8 * MOST_OPERANDS

# A plan is these numbers, the sizes of the outer axes, a record for each operand, and the scalars.
(
    _LOOP, _WIDTH, _INPUTS, _OPERANDS, _SCALARS, _OUTER_RANK, _ROWS, _COLUMNS, _TILE_ROWS, _TILE_COLUMNS, _SIZES
) = range(11)  # fmt: skip
_COPY, _ITEMSIZE, _OFFSET, _ROW_STRIDE, _COLUMN_STRIDE, _OUTER_STRIDES = range(6)


@helper
def _run_tile(plan: Any, starts: int, scratch: int, rows: int, first: int, columns: int, as_before: bool) -> None:
    """Of the columns from `first` on. After `starts` come the loop's addresses, then each buffer's last source."""
    addresses, rank, width, repeated = starts + 8 * MOST_OPERANDS, plan[_OUTER_RANK], plan[_WIDTH], 0
    for storing in range(2):
        for operand in range(plan[_INPUTS] * storing, plan[_OPERANDS]):
            own, source = _SIZES + rank + operand * (_OUTER_STRIDES + rank), addresses + 8 * (MOST_OPERANDS + operand)
            size, pitch, step = plan[own + _ITEMSIZE], plan[own + _ROW_STRIDE], plan[own + _COLUMN_STRIDE]
            address, buffer = peek(starts + 8 * operand) + first * step, scratch + operand * _STAGGERED
            in_place = step == size and (rows == 1 or pitch == columns * size) and rows * columns & (width - 1) == 0
            poke(addresses + 8 * operand, address if in_place else buffer)
            walk = (rows, columns, buffer, columns * size, size, address, pitch, step)
            if step == 0 and (rows == 1 or pitch == 0) and operand < plan[_INPUTS]:
                walk, repeated = (1, width, buffer, 0, size, address, 0, 0), repeated | 1 << operand
            elif rows > 1 and (columns < 8 or 0 < abs(pitch) < abs(step)):
                walk = (columns, rows, buffer, size, columns * size, address, step, pitch)
            if storing and not in_place:
                call(plan[own + _COPY], (walk[0], walk[1], walk[5], walk[6], walk[7], walk[2], walk[3], walk[4]))
            # A broadcast operand is still in its buffer from the tile before.
            elif operand < plan[_INPUTS] and not in_place and not (as_before and peek(source) == address):
                call(plan[own + _COPY], walk)
            poke(source, 0 if in_place else address)
        if not storing:
            call(plan[_LOOP], (rows * columns, addresses, address_of(plan, plan[_SCALARS]), repeated))


def _run_tiles(plan: Any, first: int, last: int, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
    """The last arguments are the ids of the operands."""
    arrays = (a, b, c, d, e, f)
    scratch, starts, rank = stack_bytes(_ALL_SCRATCH), stack_bytes(_TABLES), plan[_OUTER_RANK]
    across, down = -(-plan[_COLUMNS] // plan[_TILE_COLUMNS]), -(-plan[_ROWS] // plan[_TILE_ROWS])
    before = (0, 0)
    for tile in range(first, last):
        band = tile // across
        row, column = band % down * plan[_TILE_ROWS], (tile - band * across) * plan[_TILE_COLUMNS]
        rows, columns = min(plan[_TILE_ROWS], plan[_ROWS] - row), min(plan[_TILE_COLUMNS], plan[_COLUMNS] - column)
        for operand in range(plan[_OPERANDS]):
            own = _SIZES + rank + operand * (_OUTER_STRIDES + rank)
            offset = plan[own + _OFFSET] + row * plan[own + _ROW_STRIDE] + column * plan[own + _COLUMN_STRIDE]
            if rank:
                offset += offset_of(plan, band // down, _SIZES, own + _OUTER_STRIDES, rank)
            poke(starts + 8 * operand, data_of(arrays[operand]) + offset)
        # A row's last few elements are a tile of their own, so that the rest need no copy.
        done = 0
        while done < columns:
            left = columns - done
            count = left & -plan[_WIDTH] if rows == 1 and left > plan[_WIDTH] else left
            _run_tile(plan, starts, scratch, rows, done, count, before == (rows, count))
            before, done = (rows, count), done + count


def _tile(rows: int, columns: int, strides: Sequence[Sequence[int]], itemsize: int, width: int) -> tuple[int, int]:
    transposed = rows >= 8 and any(0 < abs(own[-2]) < abs(own[-1]) for own in strides)
    if transposed and columns > 64:
        return _SCRATCH // itemsize // 128, 128
    run = _RUN_BYTES // itemsize
    if columns > run // 4:
        return 1, run
    # A whole number of vectors, where that is possible, so that contiguous operands need no copy.
    fitting = run // columns
    return fitting - fitting % (width // gcd(width, columns)) or fitting, columns


def prepare(work: Map, scalars: Params, inputs: Sequence[Array], outputs: Sequence[Array]) -> Run:
    loop, layout, arrays = map_loop(work), plan_elementwise(inputs, outputs), [*inputs, *outputs]
    *outer, rows, columns = (1, *layout.loop.shape)[len(layout.loop.shape) > 1 :]
    strides = [
        [0] * (len(own) == 1) + [step * x.itemsize for step in own]
        for own, x in zip(layout.loop.strides, arrays, strict=True)
    ]
    tile = _tile(rows, columns, strides, max(x.itemsize for x in arrays), loop.width)
    numbers = [loop.address, loop.width, len(inputs), len(arrays), 0, len(outer), rows, columns, *tile, *outer]
    for x, offset, own in zip(arrays, layout.offsets, strides, strict=True):
        numbers += [copy_loop(x.itemsize), x.itemsize, offset * x.itemsize, *own[-2:], *own[:-2]]
    numbers[_SCALARS] = len(numbers)
    plan = np.array(numbers + scalar_words(work.scalars, scalars), np.int64)
    tiles = prod(outer) * -(-rows // tile[0]) * -(-columns // tile[1])
    return threads.spread(partial(driver(_run_tiles), plan), tiles, layout.loop.size, len(arrays), MOST_OPERANDS)
