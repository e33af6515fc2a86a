"""Smaller and plainer variants of a case."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conformance.cases.case import Case, Operand
from conformance.cases.layout import PLAIN, Layout
from conformance.spec.dtypes import BOOL
from conformance.spec.families import Shape
from conformance.spec.model import Spec


def span(case: Case) -> Shape:
    """The shape that the operands broadcast to. The axes of the edits here are its axes."""
    return np.broadcast_shapes(*(operand.drawn.shape for operand in case.operands))


def _own_axis(case: Case, operand: Operand, axis: int) -> int:
    """Negative if the operand lacks the axis."""
    return axis - len(span(case)) + operand.drawn.ndim


def window(case: Case, axis: int, start: int, length: int) -> Case:
    def cut(operand: Operand) -> Operand:
        own = _own_axis(case, operand, axis)
        if own < 0 or operand.drawn.shape[own] == 1:
            return operand
        return replace(operand, drawn=operand.values.take(np.arange(start, start + length), own))

    return replace(case, operands=tuple(map(cut, case.operands)))


def without_axis(case: Case, axis: int) -> Case | None:
    """For an axis of size one. None if a parameter names it."""
    rank, params = len(span(case)), dict(case.params)
    if params.get("axis") is not None:
        named = [own % rank for own in np.atleast_1d(params["axis"]).tolist()]
        if named == [axis]:
            return None
        kept = tuple(own - (own > axis) for own in named if own != axis)
        params["axis"] = kept if isinstance(params["axis"], tuple) else kept[0]

    def drop(operand: Operand) -> Operand:
        own = _own_axis(case, operand, axis)
        return operand if own < 0 else Operand(operand.values.squeeze(own), operand.layout.without_axis(own))

    fits = isinstance(case.out, Layout) and "axis" not in params
    out = case.out.without_axis(axis) if isinstance(case.out, Layout) and fits else case.out
    return Case(tuple(map(drop, case.operands)), params, out)


def one_element(case: Case, index: Shape) -> Case:
    """Of an elementwise op: the operands of one result, and nothing else."""
    picked = [np.broadcast_to(x.values, span(case))[index].reshape(1) for x in case.operands]
    operands = [
        Operand(v.reshape(()), python=True) if x.python else Operand(v)
        for x, v in zip(case.operands, picked, strict=True)
    ]
    return Case(tuple(operands), case.params)


def with_ordinary_values(case: Case) -> Case:
    def ordinary(turn: int, x: Operand) -> Operand:
        values = (np.arange(x.drawn.size) * 3 + turn) % 7 + 1
        values = values % 2 if x.drawn.dtype == BOOL else values
        return replace(x, drawn=values.astype(x.drawn.dtype).reshape(x.drawn.shape))

    return replace(case, operands=tuple(ordinary(turn, x) for turn, x in enumerate(case.operands)))


def flattened(case: Case) -> Case:
    """One contiguous axis, with broadcasting written out."""
    params = {**case.params, **({"axis": 0} if case.params.get("axis") is not None else {})}
    operands = tuple(Operand(np.broadcast_to(x.values, span(case)).ravel()) for x in case.operands)
    return Case(operands, params, PLAIN if isinstance(case.out, Layout) else case.out)


def plainer(case: Case, spec: Spec) -> Iterator[Case]:
    """Each with one thing less to it, the boldest first."""
    if case.out is not None:
        yield replace(case, out=None)
        for layout in _plainer_layouts(case.out) if isinstance(case.out, Layout) else [PLAIN]:
            yield replace(case, out=layout)
    for name, value in case.params.items():
        if name != "axis" and value != spec.defaults.get(name, value):
            yield replace(case, params={**case.params, name: spec.defaults[name]})
    for position, operand in enumerate(case.operands):
        if operand.drawn.shape != span(case) and not operand.python:
            yield case.with_operand(position, Operand(np.broadcast_to(operand.values, span(case))))
        for layout in _plainer_layouts(operand.layout):
            yield case.with_operand(position, operand.laid_out(layout))


def _plainer_layouts(layout: Layout) -> Iterator[Layout]:
    if layout == PLAIN:
        return
    yield PLAIN
    for name in ("order", "steps", "pad", "offset", "overlap"):
        if getattr(layout, name):
            yield replace(layout, **{name: getattr(PLAIN, name)})
    for axis, step in enumerate(layout.steps):
        for simpler in {-1: [1], 0: [1], 1: [], 2: [1]}.get(step, [1, 2, -1] if step < 0 else [1, 2]):
            yield replace(layout, steps=(*layout.steps[:axis], simpler, *layout.steps[axis + 1 :]))


def simpler_values(case: Case, position: int, focus: Shape) -> Iterator[Case]:
    """The operand as ones, as a count, as ones around the element in focus, or as that element throughout."""
    operand = case.operands[position]
    values = operand.values
    if not values.size:
        return
    at = tuple(min(i, size - 1) for i, size in zip(focus[len(focus) - values.ndim :], values.shape, strict=True))
    ones = np.ones_like(values)
    lone = ones.copy()
    lone[at] = values[at]
    counting = (np.arange(values.size) % 100 + 1).astype(values.dtype).reshape(values.shape)
    for candidate in (ones, counting, lone, np.full_like(values, values[at])):
        if candidate.tobytes() == values.tobytes():
            return
        yield case.with_operand(position, replace(operand, drawn=candidate))
