"""Hypothesis strategies for the structure of a case. NumPy fills in the values."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.cases import elementwise_values, line_values
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.cases.sketch import Sketch
from conformance.spec.axes import Names, Shape
from conformance.spec.dtypes import DType
from conformance.spec.model import Spec
from conformance.spec.program import usual_program

MAX_RANK = 8
_SIDES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 129, 255, 256, 257, 513, 1025)


class Placing(NamedTuple):
    """The parameter that says which axis an op runs along."""

    name: str
    takes_none: bool
    takes_several: bool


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
def _elementwise(draw: st.DrawFn, arity: int) -> Recipe:
    shape = draw(shapes())
    parts = tuple(draw(broadcastable(shape)) for _ in range(arity)) if arity > 1 else (shape,)
    views = tuple(draw(layouts(len(part))) if draw(st.integers(0, 2)) else PLAIN for part in parts)
    out = draw(st.none() | st.integers(0, min(arity, 2) - 1) | layouts(max(map(len, parts)), writable=True))
    return Recipe(parts, draw(st.sampled_from(elementwise_values.CLASSES)), views, {}, out, draw(st.integers(0, 63)))


@st.composite
def _sketches(draw: st.DrawFn, arity: int, axes: Names, placing: Placing | None) -> Sketch:
    *leading, length = draw(shapes(min_rank=1))
    rank, params = len(leading) + 1, {}
    if placing:
        several = st.lists(st.integers(0, rank - 1), unique=True).map(tuple)
        forms = [st.integers(-rank, rank - 1), *[st.none()] * placing.takes_none, *[several] * placing.takes_several]
        params[placing.name] = draw(st.one_of(forms))
    sizes = {draw(st.sampled_from(axes)): length} if axes else {}
    pool = tuple(draw(st.lists(st.sampled_from(_SIDES[:17]), min_size=3, max_size=3)))
    views = {position: draw(layouts(max(rank, 4))) for position in range(arity) if draw(st.integers(0, 2))}
    values, out = (
        draw(st.sampled_from(("mixed", "exact", *line_values.CLASSES))),
        draw(st.none() | layouts(rank, writable=True)),
    )
    return Sketch(
        values,
        sizes,
        tuple(leading if axes else [*leading, length]),
        pool,
        params,
        views,
        out,
        draw(st.integers(0, 63)),
    )


def _structures(spec: Spec, dtype: DType) -> st.SearchStrategy[Any]:
    """The same strategy for ops of one form."""
    if spec.elementwise:
        return _shared(_elementwise, len(spec.inputs))
    program, placing = usual_program(spec, dtype), None
    if name := program.inputs[0].placed_by:
        placing = Placing(name, spec.defaults.get(name, 0) is None, spec.parameters[name].type == "axes")
    return _shared(_sketches, len(spec.inputs), program.free_axes, placing)


@cache
def _shared(strategy: Callable[..., Any], *form: Any) -> st.SearchStrategy[Any]:
    return strategy(*form)


@st.composite
def recipes(draw: st.DrawFn, spec: Spec, dtype: DType) -> Recipe | Sketch:
    recipe = draw(_structures(spec, dtype))
    others = {name: param for name, param in spec.parameters.items() if name not in recipe.params}
    drawn = {name: draw(st.sampled_from(param.candidates)) for name, param in others.items()}
    return replace(recipe, params={**recipe.params, **drawn})


def draw_recipes(spec: Spec, dtype: DType, seed: int, random: np.random.Generator, count: int) -> list[Recipe | Sketch]:
    """Some of the seed's recipes. Ops of one form share them, since a draw costs more than a kernel call."""
    return [
        _recipe(_structures(spec, dtype), seed, int(number)) for number in random.permutation(count**2 // 2)[:count]
    ]


@lru_cache(maxsize=4096)
def _recipe(structures: st.SearchStrategy[Any], seed: int, number: int) -> Recipe | Sketch:
    """From seeded bytes: Hypothesis's own seeding mixes in constants from whichever modules are loaded."""
    found: list[Recipe | Sketch] = []

    @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(structures)
    def collect(recipe: Recipe | Sketch) -> None:
        found.append(recipe)

    random = np.random.default_rng([seed, number])
    while not found:
        collect.hypothesis.fuzz_one_input(random.bytes(2048))  # type: ignore[attr-defined]
    return found[0]
