"""What the ops of a family share: their parameters, and the shape of their result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from conformance.spec import layers
from conformance.spec.layers import AxisNames, Params, Shape, Shapes
from conformance.spec.params import Param

Form = Literal["elementwise", "fold", "layer"]
"""A result depends on the inputs at its own index, on a line of one input, or on operands of different shapes."""


@dataclass(frozen=True)
class Family:
    form: Form
    params: Mapping[str, Param]
    result_shape: Callable[[Shapes, Params], Shape]
    """Raises as NumPy does on a misfit."""
    axis_names: Callable[[int, Params], AxisNames] | None = None
    """Of a layer, from the rank of its first operand."""


def axes_of(rank: int, axis: int | Shape | None) -> Shape:
    """The axes that an `axis` argument names, in rising order."""
    return tuple(range(rank)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, rank)))


def _broadcast_shape(shapes: Shapes, params: Params) -> Shape:
    distinct = set(shapes.values())
    return distinct.pop() if len(distinct) == 1 else np.broadcast_shapes(*shapes.values())


def _scanned_shape(shapes: Shapes, params: Params) -> Shape:
    shape = next(iter(shapes.values()))
    if params["axis"] is None:
        return (prod(shape),)
    normalize_axis_index(params["axis"], len(shape))
    return shape


def _reduced_shape(shapes: Shapes, params: Params) -> Shape:
    shape = next(iter(shapes.values()))
    axes = axes_of(len(shape), params["axis"])
    if params["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _choice(*choices: str, note: str = "") -> Param:
    return Param(type="choice", default=choices[0], choices=choices, note=note)


def _sides(least: int, note: str) -> Param:
    return Param(type="ints", default=least, minimum=least, maximum=2**15, note=note)


_LAST_AXIS = Param(type="axis", default=-1)

FAMILIES: dict[str, Family] = {
    "elementwise": Family("elementwise", {}, _broadcast_shape),
    "scan": Family(
        "fold",
        {
            "axis": Param(type="axis", default=None),
            "reverse": Param(type="bool", default=False),
            "inclusive": Param(type="bool", default=True),
        },
        _scanned_shape,
    ),
    "reduction": Family(
        "fold",
        {"axis": Param(type="axes", default=None), "keepdims": Param(type="bool", default=False)},
        _reduced_shape,
    ),
    "softmax": Family(
        "fold", {"axis": _LAST_AXIS, "beta": Param(default=1.0, tries=(0.5, 2.0, 0.3, -1.5))}, _scanned_shape
    ),
    "norm": Family(
        "layer",
        {"axis": _LAST_AXIS, "epsilon": Param(default=1e-5, minimum=0, tries=(1e-3, 0.25, 1e-12, 0))},
        layers.norm_shape,
        layers.norm_axes,
    ),
    "local_norm": Family(
        "layer",
        {
            "size": Param(type="int", default=5, minimum=1, maximum=255, tries=(3, 1, 7), note="It is odd."),
            "region": _choice("cross_map", "in_map_1d", "in_map_2d", note="The window spans C, W, or H and W."),
            "layout": _choice("NCHW", "NHWC"),
        },
        layers.local_norm_shape,
        lambda rank, params: [params["layout"]],
    ),
    "convolution": Family(
        "layer",
        {
            "stride": _sides(1, "One number, or (H, W)."),
            "padding": _sides(0, "One number, (H, W), or (top, bottom, left, right)."),
            "layout": _choice("NCHW", "NHWC", note="The weight is OIHW or OHWI to match."),
        },
        layers.convolution_shape,
        layers.convolution_axes,
    ),
    "filter": Family(
        "layer",
        {
            "border": _choice("replicate", "constant", "undefined"),
            "border_value": Param(type="int", default=0, minimum=0, maximum=255, tries=(255, 37)),
        },
        layers.filter_shape,
        lambda rank, params: ["HW", "hw"],
    ),
}
