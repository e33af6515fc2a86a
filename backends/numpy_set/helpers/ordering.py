"""Sorts and scatter-add."""

from typing import Any

import numpy as np


def argsort(x: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """Reversing a line before the sort and after it keeps ties in their order."""
    if not descending:
        return np.argsort(x, axis, stable=stable)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)


def sort(x: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if not descending:
        return np.sort(x, axis, stable=stable)
    return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis)


def topk(x: Any, k: int, axis: int = -1, largest: bool = True, sorted: bool = True, stable: bool = False) -> Any:
    lines = np.moveaxis(x, axis, -1)
    if stable or k == 0:
        positions = argsort(lines, -1, largest)[..., :k]
    else:
        first = lines.shape[-1] - k if largest else 0
        positions = np.argpartition(lines, first if largest else k - 1)[..., first : first + k]
        if sorted:
            order = argsort(np.take_along_axis(lines, positions, -1), -1, largest)
            positions = np.take_along_axis(positions, order, -1)
    return np.moveaxis(np.take_along_axis(lines, positions, -1), -1, axis), np.moveaxis(positions, -1, axis)


def scatter_add(x: Any, indices: Any, updates: Any, axis: int = -1) -> Any:
    x, indices, updates = (np.moveaxis(array, axis, -1) for array in (x, indices, updates))
    leading = np.broadcast_shapes(x.shape[:-1], indices.shape[:-1], updates.shape[:-1])
    sums = np.broadcast_to(x, (*leading, x.shape[-1])).copy()
    *lines, _ = np.indices((*leading, 1), sparse=True)
    np.add.at(sums, (*lines, indices), updates)
    return np.moveaxis(sums, -1, axis)
