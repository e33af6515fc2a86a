"""Splits a kernel among threads. Numba's own layers are either unsafe after a fork or unsafe across threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from numba import config

from backends.calls import Run

ELEMENTS_PER_THREAD = 1 << 16
"""Less work than this does not repay waking a thread."""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS - 1, "numba-set")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def pieces_for(elements: int, units: int) -> int:
    return max(min(config.NUMBA_NUM_THREADS, elements // ELEMENTS_PER_THREAD, units), 1)


def spread(run: Callable[..., None], units: int, elements: int, operands: int, slots: int) -> Run:
    """The kernel that calls `run(first unit, last unit, *ids)`. `run` has slots for ids; spare ones get zero."""
    pieces, unused = pieces_for(elements, units), (0,) * (slots - operands)
    if pieces > 1:
        return lambda *arrays: split(units, pieces, lambda _, *own: run(*own, *map(id, arrays), *unused))
    if operands == 2:
        return lambda x, out: run(0, units, id(x), id(out), *unused)
    return lambda *arrays: run(0, units, *map(id, arrays), *unused)


def split(units: int, pieces: int, work: Callable[[int, int, int], None]) -> None:
    """Calls `work(piece, first, last)` for each piece of the range, the first in this thread."""
    if pieces == 1:
        work(0, 0, units)
        return
    ranges = [(piece, units * piece // pieces, units * (piece + 1) // pieces) for piece in range(pieces)]
    others = [_pool().submit(work, *own) for own in ranges[1:]]
    try:
        work(*ranges[0])
    finally:
        wait(others)
    for other in others:
        other.result()
