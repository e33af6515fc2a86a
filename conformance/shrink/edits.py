"""Smaller and plainer variants of a case."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conformance.cases.case import ABSENT, Case, Operand
from conformance.cases.layout import PLAIN, Layout
from conformance.spec.dtypes import BOOL
from conformance.spec.families import FAMILIES, Shape
from conformance.spec.model import Spec


class Span(NamedTuple):
    """The axes of a call, which the edits here name: those that the operands broadcast to, or all of a layer's."""

    shape: Shape
    axes: list[Shape]
    """For each operand, the span's axis of each of its own."""


def span_of(spec: Spec, case: Case) -> Span:
    shapes, axis_names = [operand.drawn.shape for operand in case.operands], FAMILIES[spec.family].axis_names
    if axis_names is None:
        shape = np.broadcast_shapes(*shapes)
        return Span(shape, [tuple(range(len(shape) - len(own), len(shape))) for own in shapes])
    names = axis_names(len(shapes[0]), spec.defaults | dict(case.params))
    named = [dict(zip(*pair, strict=False)) for pair in zip(names, shapes, strict=False)]
    sizes: dict[Hashable, int] = {name: size for own in named for name, size in own.items()}
    return Span(tuple(sizes.values()), [tuple(map(list(sizes).index, own)) for own in named])


def window(case: Case, span: Span, axis: int, start: int, length: int) -> Case:
    def cut(operand: Operand, axes: Shape) -> Operand:
        if axis not in axes or operand.drawn.shape[axes.index(axis)] == 1:
            return operand
        return replace(operand, drawn=operand.values.take(np.arange(start, start + length), axes.index(axis)))

    return replace(case, operands=tuple(map(cut, case.operands, span.axes)))


def without_axis(case: Case, span: Span, axis: int) -> Case | None:
    """For an axis of size one. None if a parameter names it."""
    params = dict(case.params)
    if params.get("axis") is not None:
        named = [own % len(span.shape) for own in np.atleast_1d(params["axis"]).tolist()]
        if named == [axis]:
            return None
        kept = tuple(own - (own > axis) for own in named if own != axis)
        params["axis"] = kept if isinstance(params["axis"], tuple) else kept[0]

    def drop(operand: Operand, axes: Shape) -> Operand:
        if axis not in axes:
            return operand
        return Operand(operand.values.squeeze(axes.index(axis)), operand.layout.without_axis(axes.index(axis)))

    fits = isinstance(case.out, Layout) and "axis" not in params
    out = case.out.without_axis(axis) if isinstance(case.out, Layout) and fits else case.out
    return Case(tuple(map(drop, case.operands, span.axes)), params, out)


def one_element(case: Case, index: Shape) -> Case:
    """Of an elementwise op: the operands of one result, and nothing else."""
    picked = [values[index].reshape(1) for values in np.broadcast_arrays(*(x.values for x in case.operands))]
    operands = [
        Operand(value.reshape(()), python=True) if x.python else Operand(value)
        for x, value in zip(case.operands, picked, strict=True)
    ]
    return Case(tuple(operands), case.params)


def with_ordinary_values(case: Case) -> Case:
    def ordinary(turn: int, x: Operand) -> Operand:
        values = (np.arange(x.drawn.size) * 3 + turn) % 7 + 1
        values = values % 2 if x.drawn.dtype == BOOL else values
        return x if x.absent else replace(x, drawn=values.astype(x.drawn.dtype).reshape(x.drawn.shape))

    return replace(case, operands=tuple(ordinary(turn, x) for turn, x in enumerate(case.operands)))


def flattened(case: Case) -> Case:
    """One contiguous axis, with broadcasting written out."""
    params = {**case.params, **({"axis": 0} if case.params.get("axis") is not None else {})}
    operands = tuple(Operand(values.flatten()) for values in np.broadcast_arrays(*(x.values for x in case.operands)))
    return Case(operands, params, PLAIN if isinstance(case.out, Layout) else case.out)


def plainest_value(spec: Spec, name: str) -> object:
    return spec.defaults.get(name, 1.0 if spec.parameters[name].type == "scale" else None)


def plainer(case: Case, spec: Spec) -> Iterator[Case]:
    """Each with one thing less to it, the boldest first."""
    if case.out is not None:
        yield replace(case, out=None)
        for layout in _plainer_layouts(case.out) if isinstance(case.out, Layout) else [PLAIN]:
            yield replace(case, out=layout)
    for name, value in case.params.items():
        plainest = plainest_value(spec, name)
        if name not in ("axis", "layout") and value != plainest and (plainest is not None or name in spec.defaults):
            yield replace(case, params={**case.params, name: plainest})
    shape = span_of(spec, case).shape
    for position, operand in enumerate(case.operands):
        if spec.inputs[position].optional and not operand.absent:
            yield case.with_operand(position, ABSENT)
        if spec.family == "elementwise" and operand.drawn.shape != shape and not operand.python:
            yield case.with_operand(position, Operand(np.broadcast_to(operand.values, shape)))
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


def simpler_values(case: Case, span: Span, position: int, focus: Shape) -> Iterator[Case]:
    """The operand as ones, as a count, as ones around the element in focus, or as that element throughout."""
    operand = case.operands[position]
    values = operand.values
    if operand.absent or not values.size:
        return
    at = tuple(min(focus[axis], size - 1) for axis, size in zip(span.axes[position], values.shape, strict=True))
    ones = np.ones_like(values)
    lone = ones.copy()
    lone[at] = values[at]
    counting = (np.arange(values.size) % 100 + 1).astype(values.dtype).reshape(values.shape)
    for candidate in (ones, counting, lone, np.full_like(values, values[at])):
        if candidate.tobytes() == values.tobytes():
            return
        yield case.with_operand(position, replace(operand, drawn=candidate))
