"""How the operands of a layer fit together. Each error names the argument that does not fit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

Shape = tuple[int, ...]
Params = Mapping[str, Any]
Shapes = Mapping[str, Shape]
"""Of the operands that were given, by name, in the op's order."""
AxisNames = Sequence[Sequence[Hashable]]
"""For each input. Axes of one name have one size."""

FILTER_SIDES = (3, 5, 7, 9)
_WINDOW_AXES = {"cross_map": "C", "in_map_1d": "W", "in_map_2d": "HW"}


def transposition(source: str, target: str) -> Shape:
    """The axes that take an array from one layout, such as NHWC, to another."""
    return tuple(map(source.index, target))


def _check_rank(name: str, shape: Shape, axes: str) -> None:
    if len(shape) != len(axes):
        raise ValueError(f"{name} must have {len(axes)} axes ({axes}), but has shape {shape}")


def _check_vectors(shapes: Shapes, skipped: int, length: int, cause: str) -> None:
    for name, shape in list(shapes.items())[skipped:]:
        if shape != (length,):
            raise ValueError(f"{name} must have shape ({length},) for {cause}, but has shape {shape}")


def norm_shape(shapes: Shapes, params: Params) -> Shape:
    name, shape = next(iter(shapes.items()))
    axis = normalize_axis_index(params["axis"], len(shape))
    _check_vectors(shapes, 1, shape[axis], f"axis {axis} of {name}")
    return shape


def norm_axes(rank: int, params: Params) -> AxisNames:
    return [range(rank), *[[params["axis"] % rank]] * 7]


def local_norm_shape(shapes: Shapes, params: Params) -> Shape:
    name, shape = next(iter(shapes.items()))
    _check_rank(name, shape, params["layout"])
    if params["size"] % 2 == 0:
        raise ValueError(f"size must be odd, not {params['size']}")
    return shape


def window_axes(params: Params) -> Shape:
    """The axes that a local norm's window spans."""
    return transposition(params["layout"], _WINDOW_AXES[params["region"]])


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
        stride, padding = _spread("stride", params["stride"], (1, 2)), _spread("padding", params["padding"], (1, 2, 4))
        return cls(x[height : height + 2], weight[height : height + 2], stride[::2], padding[::2], padding[1::2])

    @property
    def result(self) -> Shape:
        sides = zip(self.image, self.before, self.after, self.taps, self.stride, strict=True)
        return tuple((size + before + after - taps) // stride + 1 for size, before, after, taps, stride in sides)


def _spread(name: str, value: int | Shape, counts: Shape) -> Shape:
    """As (top, bottom, left, right)."""
    numbers = value if isinstance(value, tuple) else (value,)
    if len(numbers) not in counts:
        raise ValueError(f"{name} must have {' or '.join(map(str, counts))} numbers, not {value}")
    return tuple(number for number in numbers for _ in range(4 // len(numbers)))


def convolution_shape(shapes: Shapes, params: Params) -> Shape:
    (x_name, x), (weight_name, weight), *_ = shapes.items()
    layout = params["layout"]
    for name, shape, axes in ((x_name, x, layout), (weight_name, weight, layout.replace("N", "O").replace("C", "I"))):
        _check_rank(name, shape, axes)
        if 0 in shape:
            raise ValueError(f"{name} is empty: it has shape {shape}")
    channel = layout.index("C")
    if weight[channel] != x[channel]:
        raise ValueError(f"{weight_name} has {weight[channel]} input channels, but {x_name} has {x[channel]}")
    _check_vectors(shapes, 2, weight[0], f"the output channels of {weight_name}")
    geometry = Convolution.of(x, weight, params)
    if min(geometry.result) < 1:
        raise ValueError(
            f"the output would be empty: {weight_name} is {'×'.join(map(str, geometry.taps))}, which is larger than "
            f"{x_name} ({'×'.join(map(str, geometry.image))}) with padding {params['padding']}"
        )
    sizes = dict(zip("NCHW", (x[0], weight[0], *geometry.result), strict=True))
    return tuple(sizes[axis] for axis in layout)


def convolution_axes(rank: int, params: Params) -> AxisNames:
    return [params["layout"], params["layout"].translate(str.maketrans("NHW", "Ohw")), "O"]


def filter_shape(shapes: Shapes, params: Params) -> Shape:
    (image_name, image), (matrix_name, matrix) = shapes.items()
    _check_rank(image_name, image, "HW")
    if 0 in image:
        raise ValueError(f"the output would be empty: {image_name} has shape {image}")
    if len(matrix) != 2 or not set(matrix) <= set(FILTER_SIDES):
        raise ValueError(f"{matrix_name} must have 3, 5, 7 or 9 rows and columns, but has shape {matrix}")
    return image
