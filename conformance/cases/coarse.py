"""Fits cases to a backend that compiles anew for each shape: all the values, in a few shapes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from conformance.cases.case import Case, Operand
from conformance.cases.recipe import Recipe
from conformance.spec.model import Spec

_LENGTHS = (1, 19, 4099, 65551)
_MATRICES = ((43, 19), (3, 4099))
_ODD_SHAPES = 3
"""How many calls of any other form are kept, besides one view."""
_LAYER_STEP = 5
"""Nearly every case of a layer has a shape of its own, so one in so many is kept."""


def _length_for(size: int) -> int:
    return next((length for length in _LENGTHS if length >= size), _LENGTHS[-1])


def coarse_recipe(recipe: Recipe, spec: Spec) -> Recipe:
    shape, axis = recipe.shapes[0], recipe.params.get("axis", 0)
    if spec.form != "fold" or 0 in shape or len(shape) not in (1, 2) or isinstance(axis, tuple):
        return recipe
    params = {
        name: value
        for name, value in recipe.params.items()
        if name == "axis" or value == spec.defaults.get(name, value) or len(shape) == 2
    }
    if len(shape) == 1 or axis is None:
        return Recipe(
            ((_length_for(int(np.prod(shape))),),), recipe.values, (), {**params, "axis": 0}, variant=recipe.variant
        )
    matrix = _MATRICES[shape[axis] > 256]
    params = params if matrix == _MATRICES[0] else {name: params[name] for name in params.keys() - spec.defaults.keys()}
    return Recipe(
        (matrix if axis % 2 else matrix[::-1],), recipe.values, (), {**params, "axis": axis % 2}, variant=recipe.variant
    )


def coarse_cases(cases: Iterable[Case], spec: Spec) -> Iterator[Case]:
    if spec.form == "layer":
        yield from islice(cases, 0, None, _LAYER_STEP)
        return
    odd: list[object] = []
    stepped = False
    for count, case in enumerate(cases):
        shapes = tuple(operand.drawn.shape for operand in case.operands)
        # One view is kept as it is, which shows whether the backend can hold views.
        if not stepped and (stepped := any("stepped" in operand.traits for operand in case.operands)):
            yield case
            continue
        if spec.family == "elementwise" and len(set(shapes)) == 1 and case.size:
            yield from _in_usual_lengths(case, spec)
            continue
        usual = shapes[0] in (*((length,) for length in _LENGTHS), *_MATRICES, *(matrix[::-1] for matrix in _MATRICES))
        form = (shapes, repr(case.params))
        if form not in odd and not usual and len(odd) < _ODD_SHAPES and count % 3 == 0:
            odd.append(form)
        if form in odd or (usual and spec.family != "elementwise"):
            yield case


def _in_usual_lengths(case: Case, spec: Spec) -> Iterator[Case]:
    """Each piece is padded at the front, so that the last elements stay in the tail."""
    length = _LENGTHS[2] if spec.parameters else _length_for(case.size)
    flat = [operand.values.ravel() for operand in case.operands]
    for stop in range(case.size, max(case.size - 5 * _LENGTHS[-1], 0), -length):
        places = np.arange(stop - length, stop) % case.size
        yield replace(case, operands=tuple(Operand(values[places]) for values in flat))
