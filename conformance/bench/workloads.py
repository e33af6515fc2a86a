"""The calls that are timed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from conformance.bench import networks
from conformance.spec.dtypes import BOOL, KINDS, Array, DType, real_dtype
from conformance.spec.families import Shape
from conformance.spec.layers import transposition
from conformance.spec.model import Spec
from conformance.spec.signature import input_dtypes

ELEMENTWISE_LAYOUTS = ("contiguous", "row", "column", "transposed", "stepped", "short")
FOLD_LAYOUTS = ("1-d", "last-axis", "first-axis")
IMAGE_LAYOUTS = ("NCHW", "NHWC")
_PERIOD = 1_000_003
Ranges = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class View:
    shape: Shape
    strides: Shape
    dtype: DType
    values: tuple[float, float] = (-1, 1)
    """The range that elements are drawn from, evenly."""

    @property
    def length(self) -> int:
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def buffer(self, seed: int) -> Array:
        """Past a million elements it repeats, so that a large one is quick to make."""
        length, parts = self.length, 2 if KINDS[self.dtype] == "complex" else 1
        drawn: Array = np.random.default_rng(seed).uniform(*self.values, parts * min(length, _PERIOD))
        if KINDS[self.dtype] not in ("float", "complex"):
            drawn = drawn > 50 if self.dtype == BOOL else np.where(np.abs(drawn) < 1, 1, drawn)
        return np.resize(drawn.astype(real_dtype(self.dtype)).view(self.dtype), length)

    def of(self, buffer: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, buffer, 0, [stride * buffer.itemsize for stride in self.strides])


@dataclass(frozen=True)
class Workload:
    op: str
    name: str
    views: tuple[View, ...]
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def elements(self) -> int:
        return max(math.prod(view.shape) for view in self.views)


def dense(shape: Shape, dtype: DType, values: tuple[float, float] = (-1, 1)) -> View:
    return View(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), dtype, values)


def shape_text(shape: Shape) -> str:
    return "×".join(f"2^{n.bit_length() - 1}" if n >= 1 << 20 and not n & (n - 1) else f"{n:,}" for n in shape)


def workloads(
    spec: Spec, dtype: DType, ranges: Ranges, sizes: Sequence[int], layouts: Sequence[str], batch: int
) -> Iterator[Workload]:
    """Unless layouts are named, only the largest size gets more than the plainest. A layer has its own sizes."""
    required = {name: param.candidates[0] for name, param in spec.parameters.items() if param.required}
    dtypes = input_dtypes(spec, dtype)
    if spec.form == "layer":
        for name, shapes, params in _layers(spec, batch, [own for own in IMAGE_LAYOUTS if own in layouts]):
            yield Workload(spec.name, name, tuple(map(dense, shapes, dtypes, ranges)), required | params)
        return
    own = FOLD_LAYOUTS if spec.form == "fold" else ELEMENTWISE_LAYOUTS if len(dtypes) > 1 else ("contiguous", "stepped")
    for size in sizes:
        chosen = [name for name in own if name in layouts] or (own if size == max(sizes) and not layouts else own[:1])
        for layout in chosen:
            shape, last = _geometry(layout, size)
            views = [dense(shape, *pair) for pair in zip(dtypes, ranges, strict=True)]
            views[-1] = View(*last, dtypes[-1], ranges[-1]) if last else views[-1]
            axis = {} if spec.form == "elementwise" else {"axis": -1 if layout == "last-axis" else 0}
            yield Workload(spec.name, f"{layout} {shape_text(shape)}", tuple(views), required | axis)


def _geometry(layout: str, size: int) -> tuple[Shape, tuple[Shape, Shape] | None]:
    """The result's shape, and the last operand's shape and strides if it is not dense."""
    side = math.isqrt(size)
    special: dict[str, tuple[Shape, tuple[Shape, Shape] | None]] = {
        "contiguous": ((size,), None),
        "1-d": ((size,), None),
        "stepped": ((size,), ((size,), (2,))),
        "short": ((max(size // 3, 1), 3), ((3,), (1,))),
        "row": ((side, side), ((side,), (1,))),
        "column": ((side, side), ((side, 1), (1, 1))),
        "transposed": ((side, side), ((side, side), (1, side))),
    }
    return special.get(layout, ((side, side), None))


def _layers(spec: Spec, batch: int, layouts: Sequence[str]) -> Iterator[tuple[str, list[Shape], dict[str, Any]]]:
    vectors = len(spec.inputs) - 1
    if spec.family == "filter":
        yield from ((own.name, [own.x, own.weight], own.params) for own in networks.FILTERS)
    elif spec.defaults.get("axis") == -1:
        for own in networks.TOKEN_NORMS:
            yield f"{own.name} {shape_text((batch, *own.x))}", [(batch, *own.x), *[own.x[-1:]] * vectors], {}
    else:
        family = {"convolution": networks.CONVOLUTIONS, "norm": networks.CHANNEL_NORMS}
        for own, layout in product(family.get(spec.family, networks.LOCAL_NORMS), layouts or IMAGE_LAYOUTS):
            order = transposition("NCHW", layout)
            shapes = [tuple(shape[axis] for axis in order) for shape in ((batch, *own.x), own.weight) if shape]
            shapes += [(own.weight or own.x)[:1]] * (len(spec.inputs) - len(shapes))
            params = {"axis": layout.index("C")} if spec.family == "norm" else {"layout": layout, **own.params}
            # So that a quantised convolution's results do not saturate.
            params |= {"out_scale": 0.1 * math.prod(own.weight[1:])} if spec.quantized else {}
            yield f"{own.name} {layout} {shape_text(shapes[0])}", shapes, params
