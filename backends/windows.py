"""Plans for the ops that slide a window. Strides count elements, as in the layout planner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backends.layout import Loop, element_strides, is_wide, plan_lines, transposition, window_axes
from conformance.spec.axes import Params, Shape


@dataclass(frozen=True)
class Convolution:
    """Pairs are (height, width)."""

    image: Shape
    taps: Shape
    stride: Shape
    before: Shape
    after: Shape

    @classmethod
    def of(cls, x: Shape, weight: Shape, params: Params) -> "Convolution":
        height = params["layout"].index("H")
        stride, padding = (
            tuple(np.repeat(params[name], 4 // np.size(params[name])).tolist()) for name in ("stride", "padding")
        )
        return cls(x[height : height + 2], weight[height : height + 2], stride[::2], padding[::2], padding[1::2])

    @property
    def result(self) -> Shape:
        sides = zip(self.image, self.before, self.after, self.taps, self.stride, strict=True)
        return tuple((size + before + after - taps) // stride + 1 for size, before, after, taps, stride in sides)


@dataclass(frozen=True)
class WindowPlan:
    """One image for each index of `outer`. Operands are the input, then the output."""

    outer: Loop
    image: Loop
    """Of two axes."""
    offsets: Shape
    taps: Shape
    weight_strides: Shape
    replicate: bool
    border_value: int
    wide_index: bool


def plan_window(inputs: Sequence[Any], out: Any, params: Params) -> WindowPlan:
    x, *weights = inputs
    axes, strides = (0, 1) if weights else window_axes(params), (element_strides(x), element_strides(out))
    lines = plan_lines(x.shape, strides, axes, ordered=True, flip=False)
    # A window that reaches past both ends of every line may as well stop there.
    taps = weights[0].shape if weights else [min(params["size"], 2 * x.shape[axis] - 1) for axis in axes]
    steps = element_strides(weights[0]) if weights else (0, 0)
    sides = [(x.shape[a], strides[0][a], strides[1][a], *own) for a, *own in zip(axes, taps, steps, strict=False)]
    outer = lines.across
    if len(sides) == 1:
        sides.append((outer.shape[-1], outer.strides[0][-1], outer.strides[1][-1], 1, 0))
        outer = Loop(outer.shape[:-1], tuple(own[:-1] for own in outer.strides))
    sides.sort(key=lambda side: (side[0] > 1, -abs(side[1])))
    shape, x_strides, out_strides, window, weight_strides = zip(*sides, strict=True)
    border = params.get("border") == "replicate", params.get("border_value", 0)
    image = Loop(shape, (x_strides, out_strides))
    return WindowPlan(outer, image, lines.offsets, window, weight_strides, *border, lines.wide_index)


@dataclass(frozen=True)
class ConvolutionPlan:
    """Strides are in the order NCHW, or OIHW, whatever the layout."""

    batch: int
    channels: int
    filters: int
    geometry: Convolution
    x: Shape
    weight: Shape
    bias: int
    out: Shape
    wide_index: bool

    @property
    def products(self) -> int:
        (height, width), (rows, columns) = self.geometry.result, self.geometry.taps
        return self.batch * self.filters * height * width * self.channels * rows * columns


def plan_convolution(inputs: Sequence[Any], out: Any, params: Params) -> ConvolutionPlan:
    (x, weight, bias), order = inputs, transposition(params["layout"], "NCHW")
    geometry = Convolution.of(x.shape, weight.shape, params)
    x_strides, weight_strides, out_strides = (element_strides(own.transpose(order)) for own in (x, weight, out))
    height, width = geometry.image
    pointwise = geometry.taps == geometry.stride == (1, 1) and geometry.result == geometry.image
    if pointwise and all(own[2] == width * own[3] for own in (x_strides, out_strides)):
        geometry = replace(geometry, image=(1, height * width))
    wide = any(is_wide(own.shape, [element_strides(own)]) for own in (x, weight, out))
    sizes = (x.shape[0], x.shape[order[1]], weight.shape[0])
    return ConvolutionPlan(*sizes, geometry, x_strides, weight_strides, element_strides(bias)[0], out_strides, wide)
