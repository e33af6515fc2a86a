"""The covering sets of ops that slide a window over an image. Recipes give shapes as NCHW, whatever the layout."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

import numpy as np

from conformance.cases import numbers
from conformance.cases.case import Case, plain_case
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.cases.window_values import CLASSES, WindowValues
from conformance.spec.dtypes import DType
from conformance.spec.families import Shape
from conformance.spec.layers import FILTER_SIDES
from conformance.spec.model import Spec
from conformance.spec.signature import input_dtypes

_LAYOUTS = ("NCHW", "NHWC")
_BATCH_VIEWS = (
    Layout(order=(0, 2, 3, 1)),
    Layout(steps=(1, 1, -1, -1)),
    Layout(steps=(2, 1, 1, 2), offset=1),
    Layout(steps=(-1, -1, 1, 1), pad=3),
    Layout(order=(3, 2, 1, 0)),
    Layout(steps=(0, 1, 0, 1)),
    Layout(overlap=True),
)
_IMAGE_VIEWS = (
    Layout(order=(1, 0)),
    Layout(steps=(-1, -1)),
    Layout(steps=(2, 3), offset=1),
    Layout(pad=5),
    Layout(steps=(0, 1)),
    Layout(overlap=True),
)
_SMALL_CONVOLUTIONS: tuple[tuple[Shape, Shape, Any, Any], ...] = (
    # x, the weight's output channels and taps, stride, padding
    ((1, 1, 1, 1), (1, 1, 1), 1, 0),
    ((2, 3, 7, 9), (5, 1, 1), 1, 0),
    ((1, 17, 9, 10), (19, 1, 1), 2, 0),
    ((1, 5, 6, 19), (7, 1, 1), (1, 3), 1),
    ((2, 3, 8, 17), (4, 3, 3), 1, 0),
    ((2, 5, 9, 18), (9, 3, 3), 1, 1),
    ((1, 9, 12, 35), (17, 3, 3), 2, 1),
    ((1, 8, 10, 10), (16, 3, 3), 2, (0, 1, 0, 1)),
    ((3, 2, 1, 2), (3, 3, 3), 1, 1),
    ((1, 33, 3, 3), (33, 3, 3), 1, 0),
    ((1, 2, 4, 5), (2, 3, 3), (3, 1), (4, 3)),
    ((1, 3, 11, 13), (6, 5, 5), 1, 2),
    ((1, 3, 23, 21), (8, 7, 7), 2, 3),
    ((2, 4, 7, 12), (3, 2, 4), (1, 2), (1, 0, 2, 3)),
    ((1, 7, 9, 8), (5, 1, 9), 1, (0, 4)),
    ((1, 2, 2, 3), (2, 5, 5), 1, 2),
    ((1, 1, 14, 15), (1, 3, 1), (5, 4), 0),
)
_LARGE_CONVOLUTIONS: tuple[tuple[Shape, Shape, Any, Any], ...] = (
    # Past any likely tile of pixels, of input channels and of output channels, and large enough for threads.
    ((2, 9, 67, 70), (9, 3, 3), 1, 1),
    ((1, 531, 5, 7), (11, 1, 1), 1, 0),
    ((1, 10, 6, 7), (531, 1, 1), 1, 0),
    ((1, 261, 6, 5), (70, 3, 3), 1, 1),
    ((1, 2, 4, 4500), (2, 3, 3), (1, 2), 1),
    ((2, 35, 59, 61), (13, 1, 1), 1, 0),
    ((1, 70, 9, 9), (7, 5, 4), 2, 2),
)


class _WindowCases:
    def __init__(self, spec: Spec, dtype: DType, random: numbers.Random, quick: bool) -> None:
        self._spec, self._dtype, self._quick = spec, dtype, quick
        self.values = WindowValues(spec, dtype, random)

    def _ones(self, *shapes: Shape, **params: Any) -> Case:
        return plain_case(*map(np.ones, shapes, input_dtypes(self._spec, self._dtype)), **params)


class ConvolutionCases(_WindowCases):
    def covering(self) -> Iterator[Recipe | Case]:
        for turn, (geometry, layout) in enumerate(product(_LARGE_CONVOLUTIONS, _LAYOUTS)):
            if not self._quick or turn % 4 in (0, 3):
                yield self._recipe(geometry, layout, "exact")
        classes = cycle(CLASSES[1:])
        for geometry, layout in product(_SMALL_CONVOLUTIONS, _LAYOUTS):
            yield self._recipe(geometry, layout, "exact")
            for _ in range(1 if self._quick else 3):
                yield self._recipe(geometry, layout, next(classes))
        geometries = cycle(_SMALL_CONVOLUTIONS[own] for own in (1, 5, 13))
        for view, layout in product(_BATCH_VIEWS, _LAYOUTS):
            yield self._recipe(next(geometries), layout, "exact", layouts=(view,), out=PLAIN)
            yield self._recipe(next(geometries), layout, "exact", layouts=(PLAIN, view, Layout(steps=(-2,))))
        for view, layout in product(_BATCH_VIEWS[:4], _LAYOUTS):
            yield self._recipe(next(geometries), layout, "exact", out=view)
        yield self._ones((1, 3, 3, 3), (2, 4, 1, 4))
        yield self._ones((1, 2, 2, 2), (1, 2, 3, 2), layout="NCHW", padding=0)

    @staticmethod
    def _recipe(geometry: tuple[Shape, Shape, Any, Any], layout: str, values: str, **more: Any) -> Recipe:
        x, (channels, *taps), stride, padding = geometry
        params = {"stride": stride, "padding": padding, "layout": layout}
        return Recipe((x, (channels, x[1], *taps), (channels,)), values, params=params, **more)


class LocalNormCases(_WindowCases):
    def covering(self) -> Iterator[Recipe | Case]:
        regions = self._spec.parameters["region"].choices
        forms = [{"region": region, "layout": layout} for region, layout in product(regions, _LAYOUTS)]
        large = cycle(((1, 7, 131, 147), (1, 2, 2, 4500), (1, 600, 3, 19), (1, 2, 1100, 5)))
        small = ((1, 1, 1, 1), (2, 2, 2, 2), (2, 9, 5, 7), (1, 19, 3, 35), (1, 3, 18, 17), (3, 33, 4, 1))
        classes, views = cycle(CLASSES), cycle(_BATCH_VIEWS)
        for params in forms[:: 2 if self._quick else 1]:
            yield Recipe((next(large),), "plain", params=params | {"alpha": 1.0, "size": 5})
        for params in forms:
            for shape in small * (1 if self._quick else 2):
                yield Recipe((shape,), next(classes), params=params)
            yield Recipe(((2, 9, 8, 11),), "plain", (next(views),), params, PLAIN)
            yield Recipe(((2, 9, 8, 11),), "plain", (next(views),), params, Layout(steps=(1, -1, 1, 2)))
        yield Recipe(((0, 3, 2, 2),), "plain")
        yield self._ones((1, 2, 3))


class FilterCases(_WindowCases):
    def covering(self) -> Iterator[Recipe | Case]:
        for image, matrix in (((371, 401), (3, 3)), ((3, 4500), (5, 7)), ((1100, 5), (9, 3))):
            yield Recipe((image, matrix), "plain", params={"border": "replicate" if image[0] > 3 else "constant"})
        images = cycle(((1, 1), (2, 19), (13, 35), (11, 2), (17, 67), (9, 9), (10, 16)))
        classes = cycle(CLASSES)
        for matrix, border in product(product(FILTER_SIDES, FILTER_SIDES), self._spec.parameters["border"].choices):
            for _ in range(1 if self._quick else 2):
                yield Recipe((next(images), matrix), next(classes), params={"border": border})
        for view in _IMAGE_VIEWS:
            yield Recipe(((19, 37), (3, 5)), "plain", (view,), out=PLAIN)
            yield Recipe(((19, 37), (7, 3)), "plain", (PLAIN, view))
        for view in _IMAGE_VIEWS[:4]:
            yield Recipe(((19, 37), (3, 3)), "plain", out=view)
        yield self._ones((5, 5), (4, 3))
