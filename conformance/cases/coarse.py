"""Fits cases to a backend that compiles anew for each shape: all the values, in a few shapes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from conformance.cases.case import Case, Operand
from conformance.spec.model import Spec

_LENGTHS = (1, 19, 4099, 65551)
_ODD_FORMS, _FORMS_WITH_AXES = 3, 40
"""How many choices of shapes and parameters are kept, besides one view and an elementwise op's usual lengths."""


def _length_for(size: int) -> int:
    return next((length for length in _LENGTHS if length >= size), _LENGTHS[-1])


def coarse_cases(cases: Iterable[Case], spec: Spec) -> Iterator[Case]:
    most, forms, stepped = _ODD_FORMS if spec.elementwise else _FORMS_WITH_AXES, set[object](), False
    for count, case in enumerate(cases):
        shapes = tuple(operand.drawn.shape for operand in case.operands)
        # One view is kept as it is, which shows whether the backend can hold views.
        if not stepped and (stepped := any("stepped" in operand.traits for operand in case.operands)):
            yield case
        elif spec.elementwise and len(set(shapes)) == 1 and case.size:
            yield from _in_usual_lengths(case, spec)
        elif (form := (shapes, repr(case.params))) in forms or (len(forms) < most and count % 3 == 0):
            forms.add(form)
            yield case


def _in_usual_lengths(case: Case, spec: Spec) -> Iterator[Case]:
    """Each piece is padded at the front, so that the last elements stay in the tail."""
    length = _LENGTHS[2] if spec.parameters else _length_for(case.size)
    flat = [operand.values.ravel() for operand in case.operands]
    for stop in range(case.size, max(case.size - 5 * _LENGTHS[-1], 0), -length):
        places = np.arange(stop - length, stop) % case.size
        yield replace(case, operands=tuple(Operand(values[places]) for values in flat))
