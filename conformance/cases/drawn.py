"""Hypothesis strategies for the structure of a case. NumPy fills in the values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.cases import elementwise_values, fold_values, window_values
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.spec.families import Shape
from conformance.spec.layers import FILTER_SIDES
from conformance.spec.model import Spec

MAX_RANK = 8
_SIDES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 129, 255, 256, 257, 513, 1025)


@st.composite
def shapes(draw: st.DrawFn, *, min_rank: int = 0, max_rank: int = MAX_RANK, max_size: int = 4096) -> Shape:
    """Shapes whose sides straddle vector widths and work-group sizes. A few are empty."""
    rank = draw(st.integers(min_rank, max(min_rank, min(max_rank, 3))) | st.integers(min_rank, max_rank))
    sides: list[int] = []
    for left in range(rank, 0, -1):
        room = max(max_size // (prod(sides) * min(2 ** (left - 1), 16)), 1)
        sides.append(draw(st.sampled_from([side for side in _SIDES if side <= room]) | st.integers(1, room)))
    if sides and draw(st.integers(0, 19)) == 19:
        sides[0] = 0
    return tuple(draw(st.permutations(sides)))


@st.composite
def layouts(draw: st.DrawFn, rank: int, *, writable: bool = False) -> Layout:
    """Permuted, stepped, reversed, padded and offset views; unless `writable`, broadcast and overlapping too."""
    order = tuple(draw(st.permutations(range(rank)))) if draw(st.booleans()) else ()
    # Few axes step, or the buffer would be vast at high ranks.
    steps = [1] * rank
    for axis in draw(st.lists(st.integers(0, rank - 1), max_size=3)) if rank else ():
        steps[axis] = draw(st.sampled_from((-1, 2, -2, 3) if writable else (-1, 2, -2, 3, 0)))
    overlap = not writable and draw(st.integers(0, 7)) == 7
    return Layout(order, tuple(steps), draw(st.sampled_from((0, 0, 1, 5))), draw(st.integers(0, 3)), overlap)


@st.composite
def broadcastable(draw: st.DrawFn, shape: Shape) -> Shape:
    """Shapes that broadcast to `shape`."""
    if not draw(st.booleans()):
        return shape
    return tuple(1 if draw(st.booleans()) else side for side in shape[draw(st.integers(0, len(shape))) :])


@st.composite
def _windows(draw: st.DrawFn, family: str) -> tuple[tuple[Shape, ...], dict[str, Any]]:
    """The shapes and parameters of an op that slides a window over an image."""
    image = (draw(st.integers(1, 20)), draw(st.integers(1, 40)))
    if family == "filter":
        return (image, draw(st.tuples(*[st.sampled_from(FILTER_SIDES)] * 2))), {}
    channels = st.sampled_from(_SIDES[:14])
    x = (draw(st.integers(1, 3)), draw(channels), *image)
    if family == "local_norm":
        return (x,), {}
    padding = draw(st.tuples(*[st.integers(0, 3)] * 4))
    room = (image[0] + sum(padding[:2]), image[1] + sum(padding[2:]))
    taps = map(min, draw(st.sampled_from([(1, 1), (3, 3)]) | st.tuples(*[st.integers(1, 7)] * 2)), room)
    weight = (draw(channels), x[1], *taps)
    return (x, weight, weight[:1]), {"stride": draw(st.tuples(*[st.integers(1, 3)] * 2)), "padding": padding}


@st.composite
def _structures(draw: st.DrawFn, family: str, arity: int, several_axes: bool) -> Recipe:
    params: dict[str, Any] = {}
    classes: Sequence[str]
    if family in ("convolution", "filter", "local_norm"):
        (own, params), classes = draw(_windows(family)), window_values.CLASSES
    elif family == "elementwise":
        shape = draw(shapes())
        own = tuple(draw(broadcastable(shape)) for _ in range(arity)) if arity > 1 else (shape,)
        classes = elementwise_values.CLASSES
    else:
        own, classes = (draw(shapes(min_rank=1)),), ("mixed", "exact", *fold_values.CLASSES)
        rank = len(own[0])
        several = st.lists(st.integers(0, rank - 1), unique=True).map(tuple)
        forms = [
            st.integers(-rank, rank - 1),
            *[st.none()] * (family in ("scan", "reduction")),
            *[several] * several_axes,
        ]
        params["axis"] = draw(st.one_of(forms))
    views = tuple(draw(layouts(len(shape))) if draw(st.integers(0, 2)) else PLAIN for shape in own)
    out = draw(st.none() | st.integers(0, min(len(own), 2) - 1) | layouts(max(map(len, own)), writable=True))
    return Recipe(own, draw(st.sampled_from(classes)), views, params, out, draw(st.integers(0, 63)))


def _form(spec: Spec) -> tuple[str, int, bool]:
    return spec.family, len(spec.inputs), "axis" in spec.parameters and spec.parameters["axis"].type == "axes"


@st.composite
def recipes(draw: st.DrawFn, spec: Spec) -> Recipe:
    recipe = draw(_structures(*_form(spec)))
    others = {name: param for name, param in spec.parameters.items() if name not in recipe.params}
    drawn = {name: draw(st.sampled_from(param.candidates)) for name, param in others.items()}
    return replace(recipe, params={**recipe.params, **drawn})


def draw_recipes(spec: Spec, seed: int, random: np.random.Generator, count: int) -> list[Recipe]:
    """Some of the seed's recipes. Ops of one form share them, since a draw costs more than a kernel call."""
    return [_recipe(_form(spec), seed, int(number)) for number in random.permutation(count**2 // 2)[:count]]


@lru_cache(maxsize=4096)
def _recipe(form: tuple[str, int, bool], seed: int, number: int) -> Recipe:
    """From seeded bytes: Hypothesis's own seeding mixes in constants from whichever modules are loaded."""
    found: list[Recipe] = []

    @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(_structures(*form))
    def collect(recipe: Recipe) -> None:
        found.append(recipe)

    random = np.random.default_rng([seed, number])
    while not found:
        collect.hypothesis.fuzz_one_input(random.bytes(2048))  # type: ignore[attr-defined]
    return found[0]
