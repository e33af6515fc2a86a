"""What the ops of a family share: their parameters, and the shape of their result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from conformance.spec.params import Param

Shape = tuple[int, ...]
Params = Mapping[str, Any]


@dataclass(frozen=True)
class Family:
    params: Mapping[str, Param]
    result_shape: Callable[[Sequence[Any], Params], Shape]
    """From the operands' shapes (None for an optional one left out). Raises as NumPy does on a misfit."""
    in_place: bool = False
    """Whether each result depends on the inputs at its own index alone, so that `out` may be an input."""


def axes_of(rank: int, axis: int | Shape | None) -> Shape:
    """The axes that an `axis` argument names, in rising order."""
    return tuple(range(rank)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, rank)))


def _broadcast_shape(shapes: Sequence[Shape], params: Params) -> Shape:
    return np.broadcast_shapes(*shapes)


def _scanned_shape(shapes: Sequence[Shape], params: Params) -> Shape:
    if params["axis"] is None:
        return (prod(shapes[0]),)
    normalize_axis_index(params["axis"], len(shapes[0]))
    return shapes[0]


def _reduced_shape(shapes: Sequence[Shape], params: Params) -> Shape:
    axes = axes_of(len(shapes[0]), params["axis"])
    if params["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shapes[0]))
    return tuple(size for axis, size in enumerate(shapes[0]) if axis not in axes)


FAMILIES: dict[str, Family] = {
    "elementwise": Family({}, _broadcast_shape, in_place=True),
    "scan": Family(
        {
            "axis": Param(type="axis", default=None),
            "reverse": Param(type="bool", default=False),
            "inclusive": Param(type="bool", default=True),
        },
        _scanned_shape,
    ),
    "reduction": Family(
        {"axis": Param(type="axes", default=None), "keepdims": Param(type="bool", default=False)}, _reduced_shape
    ),
    "softmax": Family(
        {"axis": Param(type="axis", default=-1), "beta": Param(default=1.0, tries=(0.5, 2.0, 0.3, -1.5))},
        _scanned_shape,
    ),
}
