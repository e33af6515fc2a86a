"""Judges one call: its values, and everything around them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from conformance.cases.case import Case, all_traits
from conformance.cases.job import Job, Outcome, job_for
from conformance.judge.kinds import kinds_at
from conformance.judge.terms import KINDS
from conformance.judge.values import RIGHT, RULES, Comparison, compare, measure
from conformance.oracle.expected import Expected, Oracle, parts_of
from conformance.spec.dtypes import Array, float_format, is_inexact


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


class Trial:
    """A case with its expected results, which every backend shares."""

    def __init__(self, case: Case, oracle: Oracle) -> None:
        self.case, self.oracle, self.spec = case, oracle, oracle.rules.spec
        self.signature = case.signature(self.spec)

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
        if outcome.failure == "unsupported":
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
                self._judge_values(verdict, output, got.ravel(), worst_so_far)
        return verdict

    def wrong_elements(self, output: int, got: Array, worst_so_far: float = 0) -> Comparison:
        rules = self.oracle.rules
        wrong = compare(got, self.expected[output], rules, worst_so_far)
        return self._despite_flushing(wrong, output, got) if len(wrong.positions) and rules.flush_to_zero else wrong

    def _memory_faults(self, outcome: Outcome) -> Iterator[Fault]:
        if outcome.changed is not None:
            yield Fault("input-changed", f"it wrote to {self.spec.inputs[outcome.changed].name}, or beside it")
        if outcome.overran:
            yield Fault("out-of-bounds", "it wrote outside the elements of out")

    def _judge_values(self, verdict: Verdict, output: int, got: Array, worst_so_far: float) -> None:
        assert self.signature is not None
        expected, wrong = self.expected[output], self.wrong_elements(output, got, worst_so_far)
        verdict.judged = (verdict.judged or 0) + got.size - int(np.count_nonzero(expected.undefined))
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
