"""The covering set of scans, reductions and softmax: line class × length × axis × layout, on every run."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from conformance.cases import numbers
from conformance.cases.case import Case, plain_case
from conformance.cases.fold_values import LINE_CLASSES, FoldValues
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.spec.dtypes import DType, is_inexact
from conformance.spec.families import Shape
from conformance.spec.model import Spec

_MATRIX_VIEWS = (
    Layout(order=(1, 0)),
    Layout(steps=(-1, -1)),
    Layout(steps=(2, 3), offset=1),
    Layout(steps=(-1, 1), pad=5),
    Layout(steps=(1, -1)),
    Layout(steps=(0, 1)),
    Layout(overlap=True),
    Layout(steps=(1, 0)),
)


class FoldCases:
    def __init__(self, spec: Spec, dtype: DType, random: numbers.Random, quick: bool, fold: str) -> None:
        self._spec, self._dtype, self._quick, self._fold = spec, dtype, quick, fold
        self.values = FoldValues(spec, dtype, random, fold)
        self._everything: Any = None if spec.family in ("scan", "reduction") else -1

    def covering(self) -> Iterator[Recipe | Case]:
        yield from self._long_lines()
        yield from self._short_lines()
        yield from self._matrices()
        yield from self._higher_ranks()
        yield from self._degenerate()

    @staticmethod
    def _along(shape: Shape, axis: Any, values: str, layout: Layout = PLAIN, **more: Any) -> Recipe:
        return Recipe((shape,), values, (layout,), {"axis": axis}, **more)

    def _long_lines(self) -> Iterator[Recipe]:
        common = self._dtype.name in ("float32", "int32") and not self._quick
        summed = self._fold in ("sum", "prod", "mean")
        longest = 2**20 + 19 if common else 2**17 + 19
        yield self._along((longest,), self._everything, "exact" if summed else "spike", variant=0 if not summed else 3)
        yield self._along((65536 + 3,), 0, "nan" if is_inexact(self._dtype) else "ties", variant=3)
        if common and self._spec.family == "scan":
            yield self._along((51, 8200), 0, "exact" if summed else "plain")
        if not self._quick:
            yield self._along((65536 + 1,), 0, "balanced" if summed else "ties", Layout(steps=(-2,)))
        if self._fold in ("all", "any", "mean"):
            yield self._along((2**17 + 5,), 0, "sparse")
        for variant, size in enumerate((4097, 4096, 8195, 4099, 1025, 4101)):
            for values in ("nan", "sparse" if self._fold in ("all", "any") else "spike"):
                yield self._along((size,), 0, values, variant=variant)
        for values in ("ones", "equal", "plain", "ties", "large", "masked", "ramp"):
            yield self._along((4096 + 3 * (values != "ones"),), -1, values)

    def _short_lines(self) -> Iterator[Recipe]:
        sizes = cycle((3, 17, 67, 5, 33, 2, 9, 129, 8, 259, 16, 7, 64))
        for variant in range(1 if self._quick else 2):
            for turn, values in enumerate(LINE_CLASSES):
                axis = self._everything if turn % 2 else 0
                yield self._along((next(sizes),), axis, values, variant=variant * (turn + 1))
        for size in (1, 2, 4, 31, 32, 65, 255, 257, 1023):
            yield self._along((size,), 0, "exact", out=PLAIN)
        for layout in (Layout(steps=(-1,)), Layout(steps=(3,)), Layout(offset=3), Layout(steps=(0,))):
            yield self._along((131,), self._everything, "exact", layout)

    def _matrices(self) -> Iterator[Recipe]:
        shapes = ((43, 3), (42, 19), (22, 130), (3, 1031), *(() if self._quick else ((64, 64), (5, 2))))
        for rows, length in shapes:
            yield self._along((rows, length), -1, "mixed")
            yield self._along((length, rows), 0, "mixed")
        # Libraries pick a kernel by whether a matrix is tall, narrow or wide.
        forms = cycle(((23, 37), (517, 3), (4, 531), (70, 66), (35, 9)))
        for layout in _MATRIX_VIEWS[: 6 if self._quick else None]:
            for axis in (0, 1):
                yield self._along(next(forms), axis, "mixed" if axis == (layout.pad > 0) else "exact", layout)
        for shape in ((1031, 5), (70, 66), (3, 1100)):
            yield self._along(shape, 0, "exact" if self._fold in ("sum", "prod") else "plain", Layout(steps=(-1, -1)))
        yield self._along((4100, 2), 0, "ones")
        yield self._along((2, 4100), 1, "mixed", out=Layout(steps=(1, 2)))
        yield self._along((261, 257), 0, "mixed")
        if not self._quick:
            yield self._along((131, 503), 1, "mixed")
            yield self._along((3, 2100), 0, "mixed")
            yield self._along((33001, 2), 0, "exact", Layout(pad=1))
        # Rows of whole vectors, as networks have, often take a path of their own: alone, and split among threads.
        yield self._along((21, 96) if self._quick else (131, 128), 1, "mixed")
        if self._dtype.name == "float32" and not self._quick:
            yield self._along((173, 768), 1, "mixed")
        for layout in _MATRIX_VIEWS[:3]:
            yield self._along((13, 21), self._everything, "plain", layout)
        yield self._along((13, 21), 0, "mixed", out=Layout(offset=1))

    def _higher_ranks(self) -> Iterator[Recipe]:
        permuted = Layout(order=(2, 0, 1), steps=(-1, 1, 2))
        for axis in (0, 1, -1):
            yield self._along((5, 7, 18), axis, "mixed", PLAIN if axis == 1 else permuted)
        # An index counted in memory order is the right one for a few positions, so one such case is not enough.
        for variant, values in enumerate(("plain", "spike", "ramp")):
            yield self._along((5, 7, 18), self._everything, values, Layout(order=(2, 0, 1)), variant=variant)
        yield self._along((2, 3, 2, 5, 2, 3), -3, "mixed", Layout(order=(4, 1, 5, 0, 3, 2)))
        if self._spec.parameters["axis"].type == "axes":
            for axes, layout in (((0, 2), PLAIN), ((-1, 1), permuted), ((0, 1), PLAIN), ((), PLAIN), ((1,), permuted)):
                yield self._along((5, 7, 18), axes, "mixed", layout)
            yield self._along((9, 3, 700), (0, 2), "exact", Layout(pad=1))

    def _degenerate(self) -> Iterator[Recipe | Case]:
        yield self._along((5, 1), 1, "plain", Layout(steps=(2, 2), pad=1))
        yield self._along((1, 37), 0, "plain", Layout(steps=(3, 2)), out=PLAIN)
        for shape, axis in (((0,), 0), ((3, 0), 1), ((3, 0), 0), ((0, 2), self._everything)):
            yield self._along(shape, axis, "plain")
        if self._everything is None:
            yield self._along((), None, "plain")
        yield plain_case(np.ones((2, 3), self._dtype), axis=2)
