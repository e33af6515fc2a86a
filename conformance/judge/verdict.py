"""Judges one call: its values, and everything around them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from conformance.cases.alternatives import edges_with_alternatives
from conformance.cases.case import Case, all_traits
from conformance.cases.job import Job, Outcome, job_for, lengthened_axes
from conformance.judge.kinds import kinds_at
from conformance.judge.terms import KINDS
from conformance.judge.values import RIGHT, RULES, Comparison, compare, measure
from conformance.oracle.expected import NO_EDGE, Expected, Oracle, parts_of
from conformance.spec.dtypes import Array, bits_of, float_format, is_inexact


@dataclass(frozen=True)
class Fault:
    rule: str
    detail: str = ""
    kind: str = "any"
    """Of the inputs at the wrong element."""
    output: int = 0
    index: tuple[int, ...] | None = None
    got: Array | None = None
    """The wrong element, as an array of one."""
    row: Array | None = None
    error: float = 0
    copy: int = 0
    """The copy of a stretched case's run, or the one of its repeated calls, in which the element is wrong."""

    @property
    def is_about_a_sequence(self) -> bool:
        """The rule is one that only two calls together can break."""
        return self.rule in ("overwritten", "inconsistent")

    @property
    def is_costly(self) -> bool:
        """Each case that shows it costs a new process."""
        return self.rule in ("crash", "timeout", "float-mode")

    @property
    def marginal(self) -> bool:
        """Past its bound, but by so little that it may have another cause than a gross error has."""
        return self.rule == "accuracy" and self.row is not None and self.error < 4 * float(self.row["limit"][0])

    @property
    def key(self) -> tuple[str, str]:
        return self.rule, self.kind


@dataclass
class Verdict:
    faults: list[Fault] = field(default_factory=list)
    judged: int | None = None
    """The number of elements, or None if the call says nothing about the kernel."""
    worst: float = 0
    """The largest error of a right element, in ULP."""
    closest: float = 0
    """The largest error of a right element as a share of its bound."""
    closest_at: int = 0


class Trial:
    """A case with its expected results, which every backend shares."""

    def __init__(self, case: Case, oracle: Oracle, origin: Any = None) -> None:
        """`origin` is what the case was built from."""
        self.case, self.oracle, self.spec, self.origin = case, oracle, oracle.rules.spec, origin
        self.signature = case.signature(self.spec)
        self._compared: dict[int, tuple[bytes, float, Comparison]] = {}

    @cached_property
    def cost(self) -> int:
        """Of evaluating it, in elementwise steps."""
        program, binding = (self.signature.program, self.signature.binding) if self.signature else (None, None)
        return program.cost(binding.sizes) if program and binding else self.case.drawn_size

    @cached_property
    def job(self) -> Job:
        return job_for(self.case, self.spec, self.signature)

    @cached_property
    def traits(self) -> frozenset[str]:
        return all_traits(self.case, self.signature) if self.signature else frozenset()

    @cached_property
    def inputs(self) -> list[Array]:
        return self.case.inputs(self.signature) if self.signature else []

    @cached_property
    def expected(self) -> list[Expected]:
        return self.oracle.expect(self.inputs, self.signature) if self.signature else []

    @cached_property
    def undefined(self) -> Array:
        """Which elements an elementwise op leaves open."""
        return np.logical_or.reduce([output.undefined for output in self.expected])

    @property
    def may_raise(self) -> bool:
        return self.signature is None or self.signature.may_refuse or any(y.undefined.any() for y in self.expected)

    def judge(self, outcome: Outcome, worst_so_far: float = 0) -> Verdict:
        verdict = self._judge_result(outcome, worst_so_far)
        if outcome.float_mode:
            verdict.faults.append(Fault("float-mode", f"it left the processor with {outcome.float_mode}"))
        return verdict

    def _judge_result(self, outcome: Outcome, worst_so_far: float) -> Verdict:
        if outcome.failure in ("unsupported", "memory"):
            return Verdict()
        if outcome.failure == "raised" and self.may_raise:
            return Verdict(judged=0 if self.signature is None else None)
        if outcome.failure:
            return Verdict([Fault(outcome.failure, outcome.detail)], 0)
        if self.signature is None:
            return Verdict([Fault("no-error", "it returned a result for arguments that do not fit")], 0)
        verdict = Verdict(list(self._memory_faults(outcome)), 0)
        for output, got in enumerate(outcome.outputs):
            if got.shape != (shape := self.signature.shapes[output]):
                verdict.faults.append(Fault("shape", f"got {got.shape}, wanted {shape}", output=output))
            elif got.dtype != (dtype := self.signature.result_dtypes[output]):
                verdict.faults.append(Fault("dtype", f"got {got.dtype}, wanted {dtype}", output=output))
            else:
                verdict.judged = (verdict.judged or 0) + self._count_defined(output)
                self._judge_values(verdict, output, got.ravel(), worst_so_far)
                for deviation in (deviation for deviation in outcome.deviations if deviation.output == output):
                    self._judge_values(
                        verdict, output, deviation.values.ravel(), worst_so_far, deviation.copies.ravel()
                    )
        if self.case.earlier and self.case.earlier.differs_in == "size" and not verdict.faults:
            verdict.faults += self._inconsistencies(outcome)
        return verdict

    def wrong_elements(self, output: int, got: Array, worst_so_far: float = 0, each: bool = False) -> Comparison:
        """Backends often give the very same bytes, and those are compared once."""
        raw, rules, known = got.tobytes(), self.oracle.rules, self._compared.get(output)
        if known and known[0] == raw and known[1] <= worst_so_far and not each:
            return known[2]
        wrong = compare(got, self.expected[output], rules, worst_so_far, each)
        wrong = self._despite_flushing(wrong, output, got) if len(wrong.positions) and rules.flush_to_zero else wrong
        self._compared[output] = (raw, worst_so_far, wrong)
        return wrong

    def called_index(self, fault: Fault) -> tuple[int, ...]:
        """Of the wrong element, in the result that the kernel gave."""
        index, stretch = list(fault.index or ()), self.case.stretch
        if (
            stretch
            and (axis := (lengthened_axes(self.case, self.spec) or [None] * (fault.output + 1))[fault.output])
            is not None
        ):
            index[axis] += stretch.added if index[axis] >= stretch.stop else fault.copy * stretch.period
        return tuple(index)

    def _count_defined(self, output: int) -> int:
        assert self.signature is not None
        undefined, stretch = self.expected[output].undefined, self.case.stretch
        count = undefined.size - int(np.count_nonzero(undefined))
        if stretch and (axis := self.job.long_results[output][1]) is not None:
            run = undefined.reshape(self.signature.shapes[output]).take(range(stretch.start, stretch.stop), axis)
            count += (stretch.repeats - 1) * int(np.count_nonzero(~run))
        return count

    def _memory_faults(self, outcome: Outcome) -> Iterator[Fault]:
        if outcome.changed is not None:
            yield Fault("input-changed", f"it wrote to {self.spec.inputs[outcome.changed].name}, or beside it")
        if outcome.overran:
            yield Fault("out-of-bounds", f"it wrote outside the elements of {'out' if self.job.outs else 'its input'}")
        if outcome.overwrote:
            yield Fault("overwritten", "the call changed the result that the call before it had returned")

    def _inconsistencies(self, outcome: Outcome) -> Iterator[Fault]:
        """All the elements of both calls have the same inputs, for which the spec allows several answers."""
        edges = edges_with_alternatives(self.oracle.rules)
        for output, (got, earlier) in enumerate(zip(outcome.outputs, outcome.earlier_outputs, strict=False)):
            row, first = self.expected[output].at(np.zeros(1, np.intp)), earlier.ravel()[:1]
            if row["edge"][0] not in edges or (first.dtype, first.size) != (got.dtype, 1):
                continue
            ours, theirs = parts_of(got.ravel()), parts_of(first)
            differs = bits_of(ours) != bits_of(theirs) if self.oracle.rules.profile.signed_zeros else ours != theirs
            if (places := np.flatnonzero((differs & ((ours == ours) | (theirs == theirs))).any(axis=1))).size:
                row["wanted"], row["others"], row["edge"] = first, first, NO_EDGE
                index = tuple(map(int, np.unravel_index(places[0], got.shape)))
                detail = "the spec allows either answer, but a call of the least size gave the other"
                yield Fault("inconsistent", detail, output=output, index=index, got=got.ravel()[places[:1]], row=row)

    def _judge_values(
        self, verdict: Verdict, output: int, got: Array, worst_so_far: float, copies: Array | None = None
    ) -> None:
        assert self.signature is not None
        wrong = self.wrong_elements(output, got, worst_so_far)
        verdict.closest, verdict.closest_at = max((verdict.closest, verdict.closest_at), wrong.closest)
        verdict.worst = max(verdict.worst, wrong.worst)
        if not len(wrong.positions):
            return
        groups = wrong.rules * len(KINDS) + kinds_at(
            self.spec, self.inputs, self.signature, output, wrong.positions, wrong.rows
        )
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            worst = members[np.argmax(wrong.errors[members])]
            position = wrong.positions[worst]
            fault = Fault(
                RULES[group // len(KINDS)],
                kind=KINDS[group % len(KINDS)],
                output=output,
                index=tuple(map(int, np.unravel_index(position, self.signature.shapes[output]))),
                got=got[[position]],
                row=wrong.rows[[worst]],
                error=float(wrong.errors[worst]),
                copy=0 if copies is None else int(copies[position]),
            )
            verdict.faults.append(fault)

    def _despite_flushing(self, wrong: Comparison, output: int, got: Array) -> Comparison:
        """A device that flushes may read any subnormal operand as zero, of either sign."""
        for expected in self._expected_if_flushed:
            rows, values = expected[output].at(wrong.positions), got[wrong.positions]
            rows["signed"] &= parts_of(rows["wanted"]) != 0
            still = [measure(form, rows, self.oracle.rules)[0] != RIGHT for form in (values, _flushed(values))]
            touched = rows["wanted"].view(f"V{got.itemsize}") != wrong.rows["wanted"].view(f"V{got.itemsize}")
            wrong = wrong.keep((still[0] & still[1]) | ~(touched | (_flushed(values) != values)))
        return wrong

    @cached_property
    def _expected_if_flushed(self) -> list[list[Expected]]:
        assert self.signature is not None
        forms = [[x] if x is None or _flushed(x).tobytes() == x.tobytes() else [x, _flushed(x)] for x in self.inputs]
        return [self.oracle.expect(inputs, self.signature) for inputs in list(product(*forms))[1:]]


def _flushed(values: Array) -> Array:
    if not is_inexact(values.dtype):
        return values
    parts = parts_of(values.flatten())
    parts[np.abs(parts.astype(np.float64)) < float_format(values.dtype).tiny] *= parts.dtype.type(0)
    return parts.view(values.dtype).reshape(values.shape)
