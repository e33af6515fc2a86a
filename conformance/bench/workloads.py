"""The calls that are timed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conformance.spec.dtypes import BOOL, KINDS, Array, DType, real_dtype
from conformance.spec.families import Shape
from conformance.spec.model import Spec
from conformance.spec.signature import input_dtypes

ELEMENTWISE_LAYOUTS = ("contiguous", "row", "column", "transposed", "stepped", "short")
FOLD_LAYOUTS = ("1-d", "last-axis", "first-axis")
_PERIOD = 1_000_003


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


def size_text(size: int) -> str:
    return f"2^{size.bit_length() - 1}" if size >= 1 << 20 and not size & (size - 1) else f"{size:,}"


def workloads(
    spec: Spec, dtype: DType, ranges: Sequence[tuple[float, float]], sizes: Sequence[int], layouts: Sequence[str]
) -> Iterator[Workload]:
    """Unless layouts are named, only the largest size gets more than the plainest."""
    required = {name: param.candidates[0] for name, param in spec.parameters.items() if param.required}
    own = (
        FOLD_LAYOUTS
        if spec.family != "elementwise"
        else ELEMENTWISE_LAYOUTS
        if len(spec.inputs) > 1
        else ("contiguous", "stepped")
    )
    for size in sizes:
        chosen = [name for name in own if name in layouts] or (own if size == max(sizes) and not layouts else own[:1])
        for layout in chosen:
            side = math.isqrt(size)
            shape = (
                (size,)
                if layout in ("contiguous", "stepped", "1-d")
                else (max(size // 3, 1), 3)
                if layout == "short"
                else (side, side)
            )
            views = [dense(shape, *pair) for pair in zip(input_dtypes(spec, dtype), ranges, strict=True)]
            geometry = {
                "row": (shape[-1:], (1,)),
                "short": (shape[-1:], (1,)),
                "column": ((side, 1), (1, 1)),
                "transposed": (shape, (1, side)),
                "stepped": (shape, (2,)),
            }.get(layout)
            if geometry:
                views[-1] = View(*geometry, views[-1].dtype, views[-1].values)
            axis = {} if spec.family == "elementwise" else {"axis": -1 if layout == "last-axis" else 0}
            yield Workload(spec.name, f"{layout} {'×'.join(map(size_text, shape))}", tuple(views), required | axis)
