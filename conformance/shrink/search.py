"""The search for the smallest case that still shows a fault."""

from collections.abc import Callable, Iterable
from math import prod

import numpy as np

from conformance.cases.case import Case
from conformance.judge.verdict import Fault
from conformance.shrink import edits
from conformance.spec.axes import LEADING, Shape
from conformance.spec.model import Spec

Probe = Callable[[Case], Fault | None]
"""Runs a case, and gives the fault that is being shrunk if it shows."""
MOST_PROBES = 400
MOST_RESTARTS = 16


class Shrinker:
    def __init__(self, spec: Spec, case: Case, fault: Fault, probe: Probe) -> None:
        self.case, self.fault = case, fault
        self._spec, self._probe = spec, probe
        self._probes_left, self._restarts_left = MOST_PROBES, MOST_RESTARTS

    @property
    def finished(self) -> bool:
        """Whether the search ran to its end, so that all that is left in the case is needed."""
        return self._probes_left > 0 and self._restarts_left > 0

    @property
    def _span(self) -> edits.Span:
        return edits.span_of(self._spec, self.case)

    def run(self, suspect: Shape | None = None) -> None:
        """`suspect` is the element to try first, for a fault that names none."""
        if self.case.signature(self._spec) is None:
            return
        if (
            self._spec.elementwise
            and (prod(self._span.shape) > 1 or "scalar" in self.case.traits)
            and "empty" not in self.case.traits
        ):
            self._attempt([edits.one_element(self.case, suspect or self._focus())])
        before = None
        while before is not self.case and self.finished:
            before = self.case
            while self._attempt(edits.plainer(self.case, self._spec)):
                pass
            if len(self._span.shape) > 1:
                self._attempt([edits.flattened(self.case, self._span)])
            for axis in np.argsort(self._span.shape)[::-1].tolist():
                # A kernel may take two axes only if they are equal, and then neither can be shortened alone.
                if len(twins := self._twins(axis)) > 1:
                    self._shorten(twins)
                self._shorten((axis,))
            self._drop_axes()
        # A lone element stays as found, since it has the worst error that was seen.
        if prod(self._span.shape) > 1 or self.fault.index is None:
            for position in range(len(self.case.operands)):
                self._attempt(edits.simpler_values(self.case, self._span, position, self._focus()))

    def _attempt(self, candidates: Iterable[Case | None]) -> bool:
        for candidate in candidates:
            if candidate is not None and self.finished and candidate.signature(self._spec):
                self._probes_left -= 1
                if fault := self._probe(candidate):
                    self.case, self.fault = candidate, fault
                    self._restarts_left -= fault.rule in ("crash", "timeout")
                    return True
        return False

    def _focus(self) -> Shape:
        """The input element that most likely matters: the one that is wrong, or the oddest of its line."""
        span, index = self._span, self.fault.index
        program, binding = span.signature.program, span.signature.binding
        if not program or not binding or 0 in span.shape:
            return index if index and not program else (0,) * len(span.shape)
        labels, wrong = binding.outputs[self.fault.output], {}
        if index:
            flat = np.ravel_multi_index(index, span.signature.shapes[self.fault.output])
            wrong = dict(zip(labels, np.unravel_index(flat, binding.shape_of(labels) or 1), strict=False))
        place = {axis: int(wrong[label]) for axis, label in enumerate(span.labels) if label in wrong}
        for operand, axes in zip(self.case.operands, span.axes, strict=True):
            if open_axes := [axis for axis in axes if axis not in place]:
                known = zip(axes, operand.values.shape, strict=True)
                line = operand.values[
                    tuple(min(place[a], size - 1) if a in place else slice(None) for a, size in known)
                ]
                size = np.abs(line.astype(np.complex128))
                oddness = np.abs(size - np.median(size)) if np.isfinite(size).all() else size
                place |= dict(zip(open_axes, map(int, np.unravel_index(np.argmax(oddness), line.shape)), strict=True))
        return tuple(place[axis] for axis in range(len(span.shape)))

    def _twins(self, axis: int) -> Shape:
        span = self._span
        named = [other for other, (name, _) in enumerate(span.labels) if name != LEADING]
        return tuple(other for other in named if axis in named and span.shape[other] == span.shape[axis])

    def _shorten(self, axes: Shape) -> None:
        """Short lengths first, then those beside powers of two, then bisection below the first that fails."""
        size, passing = self._span.shape[axes[0]], 0
        lengths = sorted({*range(1, 10), *(2**k + extra for k in range(4, 21) for extra in (0, 1))})
        for length in (length for length in lengths if length < size):
            if self._cut(axes, length):
                break
            passing = length
        while (size := self._span.shape[axes[0]]) - passing > 1 and self.finished:
            if not self._cut(axes, middle := (size + passing) // 2):
                passing = middle

    def _cut(self, axes: Shape, length: int) -> bool:
        last_start, focus = self._span.shape[axes[0]] - length, self._focus()[axes[0]]
        starts = dict.fromkeys(
            min(max(start, 0), last_start) for start in (focus - length + 1, focus - 1, 0, last_start)
        )
        return self._attempt(edits.window(self.case, self._span, axes, start, length) for start in starts)

    def _drop_axes(self) -> None:
        for axis in reversed(range(len(self._span.shape))):
            shape = self._span.shape
            if axis < len(shape) and shape[axis] == 1 and len(shape) > 1:
                self._attempt([edits.without_axis(self.case, self._span, axis)])
