"""The search for the smallest case that still shows a fault."""

from collections.abc import Callable, Iterable
from math import prod

import numpy as np

from conformance.cases.case import Case
from conformance.judge.verdict import Fault
from conformance.shrink import edits
from conformance.spec.families import Shape, axes_of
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
            self._spec.family == "elementwise"
            and (prod(self._span.shape) > 1 or "scalar" in self.case.traits)
            and "empty" not in self.case.traits
        ):
            self._attempt([edits.one_element(self.case, suspect or self._focus())])
        before = None
        while before is not self.case and self.finished:
            before = self.case
            while self._attempt(edits.plainer(self.case, self._spec)):
                pass
            if len(self._span.shape) > 1 and self._spec.form != "layer":
                self._attempt([edits.flattened(self.case)])
            for axis in np.argsort(self._span.shape)[::-1].tolist():
                self._shorten(axis)
            if self._spec.form != "layer" or "axis" in self.case.params:
                self._drop_axes()
        # A lone element stays as found, since it has the worst error that was seen.
        if prod(self._span.shape) > 1 or self.fault.index is None:
            for position in range(len(self.case.operands)):
                self._attempt(edits.simpler_values(self.case, self._span, position, self._focus()))

    def _attempt(self, candidates: Iterable[Case | None]) -> bool:
        for candidate in candidates:
            if candidate is not None and self.finished:
                self._probes_left -= 1
                if fault := self._probe(candidate):
                    self.case, self.fault = candidate, fault
                    self._restarts_left -= fault.rule in ("crash", "timeout")
                    return True
        return False

    def _focus(self) -> Shape:
        """The input element that most likely matters: the one that is wrong, or the oddest of its line."""
        shape, index = self._span.shape, self.fault.index
        if self._spec.family == "elementwise" or 0 in shape:
            return index or (0,) * len(shape)
        if self._spec.form == "layer":
            return (*(index or ()), *[0] * len(shape))[: len(shape)]
        axes = axes_of(len(shape), {**self._spec.defaults, **self.case.params}["axis"])
        rest = iter(index or ())
        place = (
            index
            if index and len(index) == len(shape)
            else [0 if a in axes else next(rest, 0) for a in range(len(shape))]
        )
        line = self.case.operands[0].values[tuple(slice(None) if a in axes else place[a] for a in range(len(shape)))]
        size = np.abs(line.astype(np.complex128))
        oddness = np.abs(size - np.median(size)) if np.isfinite(size).all() else size
        odd = iter(np.unravel_index(np.argmax(oddness), line.shape))
        return tuple(int(next(odd)) if a in axes else place[a] for a in range(len(shape)))

    def _shorten(self, axis: int) -> None:
        """Short lengths first, then those beside powers of two, then bisection below the first that fails."""
        size, passing = self._span.shape[axis], 0
        lengths = sorted({*range(1, 10), *(2**k + extra for k in range(4, 21) for extra in (0, 1))})
        for length in (length for length in lengths if length < size):
            if self._cut(axis, length):
                break
            passing = length
        while (size := self._span.shape[axis]) - passing > 1 and self.finished:
            if not self._cut(axis, middle := (size + passing) // 2):
                passing = middle

    def _cut(self, axis: int, length: int) -> bool:
        last_start, focus = self._span.shape[axis] - length, self._focus()[axis]
        starts = dict.fromkeys(
            min(max(start, 0), last_start) for start in (focus - length + 1, focus - 1, 0, last_start)
        )
        return self._attempt(edits.window(self.case, self._span, axis, start, length) for start in starts)

    def _drop_axes(self) -> None:
        for axis in reversed(range(len(self._span.shape))):
            shape = self._span.shape
            if shape[axis] == 1 and len(shape) > 1:
                self._attempt([edits.without_axis(self.case, self._span, axis)])
