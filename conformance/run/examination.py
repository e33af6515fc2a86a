"""One backend on one op and dtype: gathers faults case by case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conformance.cases.job import Outcome
from conformance.judge.verdict import Trial, Verdict
from conformance.oracle.expected import Oracle
from conformance.protocol import Support
from conformance.report.findings import make_finding
from conformance.report.known import KnownFailure
from conformance.report.results import FATAL, Finding, Result, status_of
from conformance.run.host import Caller
from conformance.run.investigation import Evidence, Investigation, excuse_for
from conformance.run.settings import Settings
from conformance.spec.dtypes import is_inexact

_MOST_DEATHS = {"crash": 4, "timeout": 2}


class Examination:
    def __init__(self, name: str, caller: Caller, oracle: Oracle, settings: Settings) -> None:
        self._name, self._caller, self._oracle, self._timeout = name, caller, oracle, settings.timeout
        self._spec, self._dtype = oracle.rules.spec, oracle.rules.dtype
        self.known = [entry for entry in settings.known if entry.is_about(name, self._spec.name, self._dtype)]
        self._evidence: dict[tuple[str, str], Evidence] = {}
        self._excused: dict[KnownFailure, Evidence] = {}
        self._cases = self._elements = 0
        self._worst = self._worst_right = self._slowest = 0.0
        self._deaths: dict[str, int] = dict.fromkeys(FATAL, 0)
        self._avoid_undefined = False
        self._layouts: set[str] = set()
        self._copied: set[str] = set()
        self._large_findings: list[Finding] = []
        self._refusal = ""
        self.note = ""
        """Why the large arrays were not judged."""

    @property
    def abandoned(self) -> bool:
        """Each death costs a restart or a time-out, and after a few no more is learnt."""
        return any(self._deaths[rule] >= most for rule, most in _MOST_DEATHS.items())

    @property
    def faulty(self) -> bool:
        return bool(self._evidence)

    def run(self, trials: Sequence[Trial]) -> None:
        pending = list(trials)
        while pending and not self.abandoned:
            if self._avoid_undefined:
                pending = [_defined_only(trial) if trial.signature and trial.may_raise else trial for trial in pending]
            outcomes = self._caller.call([trial.job for trial in pending], self._timeout)
            again = [trial for trial, outcome in zip(pending, outcomes, strict=False) if self._note(trial, outcome)]
            # One zero divisor must not keep the rest of the values from being judged.
            pending = (again if not self._avoid_undefined else []) + pending[len(outcomes) :]
            self._avoid_undefined |= bool(again)

    def _note(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the call failed on inputs for which the op is undefined."""
        verdict = trial.judge(outcome, self._worst_right)
        self._slowest = max(self._slowest, outcome.seconds)
        if outcome.failure == "unsupported":
            self._refusal = outcome.detail
        if outcome.failure in FATAL:
            self._deaths[outcome.failure] += 1
        for position in outcome.copied:
            self._copied |= trial.case.operands[position].traits
        if verdict.judged is not None and not outcome.failure:
            self._layouts |= (trial.traits if not outcome.copied else set()) or {"contiguous"}
        self.record(trial, verdict)
        elementwise = self._spec.elementwise and trial.signature is not None
        return outcome.failure in ("raised", *FATAL) and elementwise and trial.may_raise

    def record(self, trial: Trial, verdict: Verdict) -> None:
        self._cases += verdict.judged is not None
        self._elements += verdict.judged or 0
        self._worst_right = max(self._worst_right, verdict.worst)
        self._worst = max(self._worst, verdict.worst, *(fault.error for fault in verdict.faults))
        for fault in verdict.faults:
            fresh = Evidence((trial, fault), (trial, fault))
            if entry := excuse_for(self.known, trial, fault):
                self._excused.setdefault(entry, fresh).add(trial, fault)
            else:
                self._evidence.setdefault(fault.key, fresh).add(trial, fault)

    def record_large(self, row: Trial, verdict: Verdict, elements: int, refusal: str) -> None:
        """The verdict on a row that stands for so many elements. Such a case cannot be shrunk or stored."""
        if verdict.judged is None:
            self.note = f"the large arrays were not judged: {refusal}"
            return
        self._elements += elements
        self._layouts.add("large")
        for fault in verdict.faults:
            if not excuse_for(self.known, row, fault):
                finding = make_finding(row, fault, None, depends_on=["only past 2^31 elements"])
                self._large_findings.append(finding.model_copy(update={"case": None, "operands": []}))

    def still_fails(self, trial: Trial) -> Verdict | None:
        """Tries a case without recording it."""
        verdict = trial.judge(self._caller.call([trial.job], self._timeout)[0])
        return verdict if any(not excuse_for(self.known, trial, fault) for fault in verdict.faults) else None

    def result(self, support: Support) -> Result:
        investigation = Investigation(self._caller, support, self._oracle, self.known, self._timeout, self._slowest)
        findings = investigation.findings(self._evidence) or self._large_findings[:1]
        if any(finding.rule in ("out-of-bounds", "input-changed") for finding in findings):
            self._caller.restart()  # Its heap may be corrupt, and the next op must not be blamed.
        findings += [investigation.known_finding(entry, evidence) for entry, evidence in self._excused.items()]
        status = status_of(findings, self._elements)
        result = Result(backend=self._name, op=self._spec.name, dtype=self._dtype.name, status=status)
        result.note, result.large_skipped = self.note or self._refusal, bool(self.note)
        if status == "unsupported":
            return result
        result.max_ulp, result.cases, result.elements = round(self._worst, 4), self._cases, self._elements
        result.bound = self._oracle.rules.bound if is_inexact(self._dtype) and self._spec.bound else None
        result.any_order, result.near_boundaries = self._oracle.allows_any_order, self._spec.rounds_to_integer
        result.layouts, result.layouts_copied = sorted(self._layouts), sorted(self._copied - self._layouts)
        result.findings, result.dialect = findings, list(self._oracle.rules.differences)
        result.stale = [entry.reason for entry in self.known if entry not in self._excused and not entry.some_machines]
        return result


def _defined_only(trial: Trial) -> Trial:
    """With ones in place of the operand elements that make an elementwise result undefined."""
    for position in reversed(range(len(trial.case.operands))):
        assert trial.signature is not None
        operand, undefined = trial.case.operands[position], trial.undefined.reshape(trial.signature.shape)
        own_index = np.arange(operand.drawn.size).reshape(operand.drawn.shape)
        values = operand.values.copy()
        values.reshape(-1)[np.broadcast_to(own_index, undefined.shape)[undefined]] = 1
        trial = Trial(trial.case.with_operand(position, replace(operand, drawn=values)), trial.oracle)
        if not trial.may_raise:
            break
    return trial
