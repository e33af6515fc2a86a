"""Turns the faults that an examination gathered into findings: one for each cause, with its smallest case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from conformance.cases.case import Case
from conformance.judge.terms import KINDS
from conformance.judge.verdict import Fault, Trial
from conformance.oracle.expected import Oracle
from conformance.protocol import Support
from conformance.report.findings import make_finding
from conformance.report.known import KnownFailure
from conformance.report.results import FATAL, Covered, Finding
from conformance.run.host import Caller
from conformance.shrink import edits
from conformance.shrink.explain import structural_causes, value_causes
from conformance.shrink.search import Shrinker

Sighting = tuple[Trial, Fault]


@dataclass
class Evidence:
    """The cases that show one rule broken on one kind of input."""

    plainest: Sighting
    worst: Sighting

    def add(self, trial: Trial, fault: Fault) -> None:
        self.plainest = min(self.plainest, (trial, fault), key=_intricacy)
        self.worst = max(self.worst, (trial, fault), key=lambda seen: seen[1].error)


def _intricacy(sighting: Sighting) -> tuple[bool, bool, int]:
    trial, fault = sighting
    return fault.marginal, bool(trial.traits), trial.case.size


def excuse_for(known: Sequence[KnownFailure], trial: Trial, fault: Fault) -> KnownFailure | None:
    needs = trial.traits | ({"out"} if trial.case.out is not None else set())
    return next((e for e in known if e.excuses(fault.rule, fault.kind, fault.error, needs, trial.case.size)), None)


class Investigation:
    def __init__(
        self,
        caller: Caller,
        support: Support,
        oracle: Oracle,
        known: Sequence[KnownFailure],
        timeout: float,
        slowest_call: float,
    ) -> None:
        self._caller, self._oracle, self._known, self._timeout = caller, oracle, known, timeout
        self._spec, self._elementwise = oracle.rules.spec, oracle.rules.spec.elementwise
        self._inputs_needed = support.inputs_needed
        # Waiting out the whole limit at each step of shrinking a hang would take minutes.
        self._patience = min(timeout, max(1.0, 3 * slowest_call))

    def findings(self, gathered: Mapping[tuple[str, str], Evidence]) -> list[Finding]:
        findings: list[Finding] = []
        general: list[Finding] = []
        for key in sorted(gathered, key=lambda key: (("any", *KINDS).index(key[1]), key[0])):
            evidence = gathered[key]
            trial, fault = evidence.worst
            covered, alone = Covered(rule=fault.rule, inputs=fault.kind, max_ulp=fault.error), self._alone(trial, fault)
            if same := self._same_cause(general, evidence, alone is not None):
                same.covers.append(covered)
                continue
            finding, needs_certain_values = self._shrunk(*(alone or evidence.plainest))
            finding.covers.append(covered)
            findings.append(finding)
            if fault.index is not None and not needs_certain_values:
                general.append(finding)
        return findings

    def known_finding(self, entry: KnownFailure, evidence: Evidence) -> Finding:
        trial, fault = evidence.worst
        if not self._elementwise or fault.index is None or entry.needs or entry.min_size:
            return self._finding(*evidence.plainest, known=entry.reason)
        alone = Trial(edits.one_element(trial.case, fault.index), self._oracle)
        return self._finding(alone, replace(fault, index=(0,)), known=entry.reason)

    def _probe(self, key: tuple[str, str] | None, case: Case, timeout: float | None = None) -> Fault | None:
        if any(x.absent for x in case.operands[: self._inputs_needed]):
            return None
        trial = Trial(case, self._oracle)
        if trial.signature is None and key != ("no-error", "any"):
            return None
        faults = trial.judge(self._caller.call([trial.job], timeout or self._timeout)[0]).faults
        return next((f for f in faults if key in (None, f.key) and not excuse_for(self._known, trial, f)), None)

    def _alone(self, trial: Trial, fault: Fault) -> Sighting | None:
        """The fault on its one element, if it needs no more."""
        if not self._elementwise or fault.index is None:
            return None
        case = edits.one_element(trial.case, fault.index)
        again = self._probe(fault.key, case)
        return (Trial(case, self._oracle), again) if again else None

    def _same_cause(self, general: list[Finding], evidence: Evidence, alone: bool) -> Finding | None:
        """An earlier finding that any values show, and that explains this fault too."""
        trial, fault = evidence.plainest
        if fault.index is None or not general:
            return None
        if alone:
            alike = [own for own in general if own.size == 1 and own.rule == fault.rule]
            return next((own for own in alike if evidence.worst[1].error <= 4 * own.error or own.rule == "value"), None)
        candidates = [own for own in general if own.size > 1 or own.depends_on or not self._elementwise]
        candidates = [own for own in candidates if set(own.needs) - {"out"} <= trial.traits]
        return (
            candidates[0]
            if candidates and self._probe(None, edits.with_ordinary_values(trial.case, self._spec))
            else None
        )

    def _shrunk(self, trial: Trial, fault: Fault) -> tuple[Finding, bool]:
        """The finding, and whether it shows only on a certain kind of value."""

        def as_bad(case: Case) -> Fault | None:
            again = self._probe(fault.key, case, self._patience if fault.rule == "timeout" else None)
            return again if again and (fault.marginal or not again.marginal) else None

        shrinker, suspect = Shrinker(self._spec, trial.case, fault, as_bad), None
        if fault.index is None and self._elementwise and trial.signature and trial.may_raise:
            suspect = tuple(map(int, np.unravel_index(np.argmax(trial.undefined), trial.signature.shape)))
        shrinker.run(suspect)
        case, small = shrinker.case, shrinker.fault
        if not all(self._probe(fault.key, case) for _ in range(1 if fault.rule in FATAL else 3)):
            return self._finding(trial, fault, intermittent=True), False
        causes = (
            structural_causes(self._spec, case, self._inputs_needed) if shrinker.finished and trial.signature else []
        )
        of_values = value_causes(self._spec, case, small, partial(self._probe, None))
        detail = fault.detail if fault.rule == "timeout" else small.detail
        finding = self._finding(Trial(case, self._oracle), replace(small, detail=detail), depends_on=causes + of_values)
        return finding, bool(of_values)

    def _finding(self, trial: Trial, fault: Fault, **fields: object) -> Finding:
        return make_finding(trial, fault, self._caller.script(self._spec.name), **fields)
