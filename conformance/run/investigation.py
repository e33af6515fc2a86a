"""Turns the faults that an examination gathered into findings: one for each cause, with its smallest case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from conformance.cases.case import Case
from conformance.cases.fitting import fit
from conformance.judge.terms import KINDS
from conformance.judge.values import RULES
from conformance.judge.verdict import Fault, Trial
from conformance.oracle.expected import Oracle
from conformance.protocol import Support
from conformance.report.findings import make_finding
from conformance.report.known import KnownFailure
from conformance.report.results import Covered, Finding
from conformance.run.evidence import Evidence, Sighting, excuse_for
from conformance.run.host import Caller
from conformance.run.pace import Clock
from conformance.shrink import edits
from conformance.shrink.explain import structural_causes
from conformance.shrink.laboratory import Laboratory
from conformance.shrink.search import Shrinker
from conformance.shrink.thresholds import value_cause
from conformance.spec.dtypes import Array

_RETRIES = 3
_ELEMENTS_IN_A_TIMEOUT = 1 << 26
"""A longer call is given more time, in proportion."""


def _repeats(finding: Finding, earlier: Finding) -> bool:
    """Shrinking may take away a rare value that had nothing to do with it, or find the same threshold again."""
    has_the_same_causes = bool(finding.depends_on) and finding.depends_on == earlier.depends_on
    return finding.rule == earlier.rule and (finding.inputs == earlier.inputs or has_the_same_causes)


class Investigation:
    def __init__(
        self,
        caller: Caller,
        support: Support,
        oracle: Oracle,
        known: Sequence[KnownFailure],
        timeout: float,
        slowest_call: float,
        clock: Clock,
    ) -> None:
        self._caller, self._support, self._oracle, self._known = caller, support, oracle, known
        self._spec, self._elementwise = oracle.rules.spec, oracle.rules.spec.elementwise
        self._timeout, self._clock = timeout, clock
        # Waiting out the whole limit at each step of shrinking a hang would take minutes.
        self._patience = min(timeout, max(1.0, 3 * slowest_call))
        self._alone_size = 1

    def findings(self, gathered: Mapping[tuple[str, str], Evidence]) -> list[Finding]:
        ordered = [gathered[key] for key in sorted(gathered, key=lambda key: (("any", *KINDS).index(key[1]), key[0]))]
        stale = self._stale_state(ordered)
        findings: list[Finding] = [stale] if stale else []
        general: list[Finding] = []
        for evidence in ordered:
            trial, fault = evidence.worst
            covered, alone = Covered(rule=fault.rule, inputs=fault.kind, max_ulp=fault.error), None
            if stale and not fault.is_about_a_sequence and self._is_right_at_first(evidence.plainest[0].case):
                stale.covers.append(covered)
            elif same := self._same_cause(general, evidence, (alone := self._alone(trial, fault)) is not None):
                same.covers.append(covered)
            else:
                finding, needs_certain_values = self._shrunk(
                    *self._in_one_call(*(alone or evidence.plainest)), evidence
                )
                same = next((earlier for earlier in findings if _repeats(finding, earlier)), None)
                (same or finding).covers.append(covered)
                findings += [] if same else [finding]
                general += [finding] if fault.index is not None and not (needs_certain_values or same) else []
        return findings

    def known_finding(self, entry: KnownFailure, evidence: Evidence) -> Finding:
        trial, fault = evidence.worst
        if not self._elementwise or fault.index is None or entry.needs or entry.min_size or fault.is_about_a_sequence:
            return self._finding(*evidence.plainest, known=entry.reason)
        alone = edits.one_element(trial.case, fault.index, self._support.contract)
        index = (0,) * len(alone.shapes[0]) or (0,)
        return self._finding(Trial(alone, self._oracle), replace(fault, index=index, copy=0), known=entry.reason)

    def _faults(self, case: Case, timeout: float | None = None) -> list[Fault] | None:
        """None if the kernel refused the case or ran out of memory, which shows neither that it is right nor wrong."""
        trial = Trial(case, self._oracle)
        timeout = (timeout or self._timeout) * max(case.size / _ELEMENTS_IN_A_TIMEOUT, 1)
        if (outcome := self._caller.call([trial.job], timeout)[0]).failure in ("unsupported", "memory"):
            return None
        return [fault for fault in trial.judge(outcome).faults if not excuse_for(self._known, trial, fault)]

    def _probe(self, key: tuple[str, str], case: Case) -> Fault | None:
        return next((fault for fault in self._faults(case) or () if fault.key == key), None)

    def _wrong_elements(self, case: Case, fault: Fault) -> Array | None:
        """Where an elementwise call breaks the fault's rule. None if the call gave no such output."""
        trial = Trial(case, self._oracle)
        outputs = self._caller.call([trial.job], self._timeout)[0].outputs
        assert trial.signature is not None
        if not outputs or (got := outputs[fault.output]).shape != trial.signature.shape:
            return None
        wrong = trial.wrong_elements(fault.output, got.ravel(), np.inf, each=True)
        return wrong.positions[wrong.rules == RULES.index(fault.rule)]

    def _is_right_at_first(self, case: Case) -> bool:
        """As the first call in a new process."""
        if not self._clock.may_shrink():
            return False
        self._caller.restart()
        return self._faults(replace(case, earlier=None)) == []

    def _stale_state(self, gathered: Sequence[Evidence]) -> Finding | None:
        """A stale cache spoils other cases too, by chance. Only the case with its earlier call can show it again."""
        evidence = next((evidence for evidence in gathered if evidence.after_another), None)
        if not (evidence and evidence.after_another and self._is_right_at_first(evidence.after_another[0].case)):
            return None
        self._caller.restart()
        return self._shrunk(*evidence.after_another, None)[0]

    def _in_one_call(self, trial: Trial, fault: Fault) -> Sighting:
        """Without the repeats and the earlier call, if it needs neither."""
        if fault.is_about_a_sequence or not (trial.case.earlier or trial.case.calls > 1):
            return trial, fault
        case = replace(trial.case, earlier=None, calls=1)
        again = self._probe(fault.key, case)
        return (Trial(case, self._oracle), again) if again else (trial, fault)

    def _alone(self, trial: Trial, fault: Fault) -> Sighting | None:
        """The fault on its one element, if it needs no more."""
        if not self._elementwise or fault.index is None or fault.is_about_a_sequence:
            return None
        case = edits.one_element(trial.case, fault.index, self._support.contract)
        self._alone_size, again = case.size, self._probe(fault.key, case)
        return (Trial(case, self._oracle), again) if again else None

    def _same_cause(self, general: list[Finding], evidence: Evidence, alone: bool) -> Finding | None:
        """An earlier finding that any values show, and that explains this fault too."""
        trial, fault = evidence.plainest
        if fault.index is None or not general or fault.is_about_a_sequence:
            return None
        if alone:
            alike = [x for x in general if x.size == self._alone_size and x.rule == fault.rule]
            return next((x for x in alike if evidence.worst[1].error <= 4 * x.error or x.rule == "value"), None)
        candidates = [x for x in general if x.size > self._alone_size or x.depends_on or not self._elementwise]
        candidates = [x for x in candidates if set(x.needs) - {"out"} <= trial.traits]
        ordinary = fit(edits.with_ordinary_values(trial.case, self._spec), self._spec, self._support)
        return candidates[0] if candidates and ordinary and self._faults(ordinary) else None

    def _shrunk(self, trial: Trial, fault: Fault, evidence: Evidence | None) -> tuple[Finding, bool]:
        """The finding, and whether it shows only on certain values."""
        if trial.case.calls > 1:
            return self._finding(trial, fault, intermittent=True), False
        timeout = self._patience if fault.rule == "timeout" else None
        laboratory = Laboratory(
            self._spec,
            self._support,
            lambda case: self._faults(case, timeout),
            self._wrong_elements,
            self._clock.may_shrink,
        )
        shrinker, suspect = Shrinker(laboratory, trial.case, fault), None
        if fault.index is None and self._elementwise and trial.signature and trial.may_raise:
            suspect = tuple(map(int, np.unravel_index(np.argmax(trial.undefined), trial.signature.shape)))
        shrinker.run(suspect)
        case, small, causes, of_values = shrinker.case, shrinker.fault, [], None
        retries = 1 if small.is_costly or case.stretch or not self._clock.may_shrink() else _RETRIES
        if not all(self._probe(small.key, case) for _ in range(retries)):
            return self._finding(trial, fault, intermittent=True), False
        if shrinker.finished and trial.signature:
            others = evidence.cases(fault.marginal) if evidence else []
            causes = structural_causes(laboratory, case, small, others, shrinker.longest_right)
            of_values = value_cause(laboratory, case, small)
        detail = fault.detail if fault.rule == "timeout" else small.detail
        depends_on = [f"only {cause}" for cause in (*causes, of_values) if cause] if self._clock.may_shrink() else []
        finding = self._finding(Trial(case, self._oracle), replace(small, detail=detail), depends_on=depends_on)
        return finding, of_values is not None and small.kind != "ordinary"

    def _finding(self, trial: Trial, fault: Fault, **fields: object) -> Finding:
        return make_finding(trial, fault, self._caller.script(self._spec.name), **fields)
