"""Pieces that the specimens are built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

A = Any
"""An array."""
F32 = np.float32
SERIAL_LINES = {"line": {"max": 2**20}}
"""The contract of a kernel with one float32 accumulator. On lines of many millions it is a percent off, a fault."""


def wide(function: Callable[..., A], *arrays: A) -> A:
    """Computed in float64 and rounded once, so that the only fault is the planted one."""
    return np.asarray(function(*(x.astype(np.float64) for x in arrays))).astype(arrays[0].dtype)


def in_body(x: A, width: int) -> A:
    """Which elements a loop over vectors of this width takes, leaving the rest to a scalar tail."""
    return (np.arange(x.size) < x.size - x.size % width).reshape(x.shape)


def misread(x: A, strides: tuple[int, ...]) -> A:
    """What a kernel sees that walks from the first element with these byte strides. It stays in the buffer."""
    base = x.base if isinstance(x.base, np.ndarray) else x
    start = (x.ctypes.data - base.ctypes.data) // x.itemsize
    places = start + sum(
        np.indices(x.shape, sparse=True)[axis] * (stride // x.itemsize) for axis, stride in enumerate(strides)
    )
    return as_strided(base, (base.size,), (x.itemsize,)).take(places, mode="wrap")


def as_if_contiguous(x: A) -> A:
    return misread(x, np.empty(x.shape, x.dtype).strides)


def lines_of(x: A, axis: Any) -> tuple[A, tuple[int, ...]]:
    """One row for each result of a reduction, and the results' shape."""
    axes = range(x.ndim) if axis is None else sorted(own % x.ndim for own in np.atleast_1d(axis).tolist())
    kept = [own for own in range(x.ndim) if own not in axes]
    shape = tuple(x.shape[own] for own in kept)
    return x.transpose(*kept, *axes).reshape(int(np.prod(shape)), int(np.prod([x.shape[own] for own in axes]))), shape


def reduced(function: Callable[[A], A], x: A, axis: Any) -> A:
    """`function` reduces the rows of a matrix."""
    lines, shape = lines_of(x, axis)
    return np.asarray(function(lines)).reshape(shape)


def scanned(function: Callable[[A], A], x: A, axis: int | None, reverse: bool = False) -> A:
    """`function` maps the rows of a matrix."""
    moved = x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1)
    if not x.size:
        return function(np.ones((1, 1), x.dtype))[:0].reshape(moved.shape if axis is None else x.shape)
    order = slice(None, None, -1 if reverse else 1)
    result = function(moved.reshape(-1, moved.shape[-1])[:, order])[:, order].reshape(moved.shape)
    return result if axis is None else np.moveaxis(result, -1, axis)


def shifted(lines: A, first: Any) -> A:
    """An inclusive scan made exclusive."""
    return np.concatenate([np.full_like(lines[:, :1], first), lines[:, :-1]], axis=1)


def blocks_of(lines: A, size: int, fill: Any) -> A:
    padding = np.full((len(lines), -lines.shape[1] % size), fill, lines.dtype)
    return np.concatenate([lines, padding], axis=1).reshape(len(lines), -(-lines.shape[1] // size), size)


def flushed(x: A) -> A:
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, x * 0, x)
