"""One backend on one op and dtype: gathers faults case by case."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from conformance.cases import cover
from conformance.cases.generate import Wish
from conformance.cases.job import Outcome
from conformance.judge.verdict import Trial, Verdict
from conformance.oracle.expected import Oracle
from conformance.protocol import Support
from conformance.report.known import KnownFailure
from conformance.report.results import FATAL, Result, status_of
from conformance.run.evidence import Evidence, excuse_for
from conformance.run.host import Caller
from conformance.run.investigation import Investigation
from conformance.run.pace import Clock, Pace
from conformance.run.refusals import Form
from conformance.run.settings import Settings
from conformance.spec.dtypes import is_inexact

_MOST_DEATHS = {"crash": 4, "timeout": 2}
_SLACK = 4
"""A long call may take so many times as long as was foreseen, on top of the usual limit, before it counts as hung."""
_MOST_FORMS = 4096


class Examination:
    def __init__(self, name: str, caller: Caller, oracle: Oracle, support: Support, settings: Settings) -> None:
        self._name, self._caller, self._oracle, self._support = name, caller, oracle, support
        self._spec, self._dtype, self._timeout = oracle.rules.spec, oracle.rules.dtype, settings.timeout
        self.known = [entry for entry in settings.known if entry.is_about(name, self._spec.name, self._dtype)]
        self.clock, self.pace = Clock(settings.budget), Pace()
        self._evidence: dict[tuple[str, str], Evidence] = {}
        self._excused: dict[KnownFailure, Evidence] = {}
        self._cases = self._elements = self._skipped = 0
        self._worst = self._worst_right = self._slowest = self._closest = 0.0
        self._deaths: dict[str, int] = dict.fromkeys(FATAL, 0)
        self._avoid_undefined = False
        self._layouts: set[str] = set()
        self._copied: set[str] = set()
        self._left_out: Counter[str] = Counter()
        self._asked_for = {shape.text: False for shape in settings.shapes}
        self._refusal, self._first_fault_only = "", settings.first_fault_only
        self.accepted: list[Form] = []
        self.refused: list[tuple[Wish | None, Form]] = []
        self.closest_inputs: tuple[float, ...] = ()
        """Of the element of an elementwise op whose error came nearest to its bound."""
        self.note = ""
        """Why the large arrays were not judged."""

    @property
    def abandoned(self) -> bool:
        """Each death costs a restart or a time-out, and after a few no more is learnt."""
        is_settled = self._first_fault_only and self.faulty
        return is_settled or any(self._deaths[rule] >= most for rule, most in _MOST_DEATHS.items())

    @property
    def faulty(self) -> bool:
        return bool(self._evidence)

    @property
    def has_judged(self) -> bool:
        return self._elements > 0 or self.faulty

    @property
    def seconds_left(self) -> float:
        return self.clock.left(self.faulty)

    def leave_out(self, section: str) -> None:
        self._left_out[section] += 1

    def run(self, trials: Sequence[Trial], timeout: float | None = None) -> float:
        """Gives the largest error of a right element, as a share of its bound."""
        pending, closest = list(trials), 0.0
        while pending and not self.abandoned:
            if self._avoid_undefined:
                pending = [_defined_only(trial) if trial.signature and trial.may_raise else trial for trial in pending]
            # A kernel that refuses everything needs no expected results.
            meanwhile = partial(_expect, pending) if self.has_judged else None
            outcomes, again = self._caller.call([x.job for x in pending], timeout or self._timeout, meanwhile), []
            for trial, outcome in zip(pending, outcomes, strict=False):
                closest = max(closest, self._note(trial, outcome).closest)
                if (
                    outcome.failure in ("raised", *FATAL)
                    and self._spec.elementwise
                    and trial.signature
                    and trial.may_raise
                ):
                    again.append(trial)
            # One zero divisor must not keep the rest of the values from being judged.
            pending = (again if not self._avoid_undefined else []) + pending[len(outcomes) :]
            self._avoid_undefined |= bool(again)
        return closest

    def run_if_quick(self, trial: Trial, patience: float) -> None:
        """A kernel is not to be blamed for being slow, so a call that would take too long is left out."""
        if (foreseen := self.pace.foresee(trial)) > patience and not self.abandoned:
            self.leave_out(trial.origin.section)
        else:
            self.run([trial], self._timeout + _SLACK * foreseen)

    def run_large(self, trial: Trial, timeout: float) -> str:
        """Gives the reason, if the call was not judged."""
        if (foreseen := self.pace.foresee(trial)) > timeout:
            return f"a call would take about {foreseen:.0f} s"
        outcome = self._caller.call([trial.job], timeout + foreseen)[0]
        # Compilers' pools and allocators keep what they were given.
        self._caller.restart()
        if outcome.failure in ("unsupported", "memory"):
            return outcome.detail if outcome.failure == "unsupported" else "the kernel ran out of memory"
        self._layouts.add("large")
        self._note(trial, outcome)
        return ""

    def _note(self, trial: Trial, outcome: Outcome) -> Verdict:
        verdict, wish = trial.judge(outcome, self._worst_right), trial.origin
        self._slowest = max(self._slowest, outcome.seconds)
        if outcome.failure == "unsupported":
            self._refusal, self._skipped = outcome.detail, self._skipped + 1
            self.refused += [(wish, Form.of(trial))] * (len(self.refused) < _MOST_FORMS)
        elif outcome.failure == "memory":
            self.leave_out(cover.LONG_AXES)
        elif outcome.failure in FATAL:
            self._deaths[outcome.failure] += 1
        elif not outcome.failure:
            self.pace.note(trial, outcome.seconds)
            self.accepted += [Form.of(trial)] if len(self.accepted) < _MOST_FORMS else []
        for position in outcome.copied:
            self._copied |= trial.case.traits_of(position)
        if verdict.judged is not None and not outcome.failure:
            self._layouts |= (trial.traits if not outcome.copied else set()) or {"contiguous"}
        if verdict.judged is not None and wish and wish.is_asked_for:
            self._asked_for[wish.asked_as] = True
        self.record(trial, verdict)
        return verdict

    def record(self, trial: Trial, verdict: Verdict) -> None:
        self._cases += verdict.judged is not None
        self._elements += verdict.judged or 0
        self._worst_right = max(self._worst_right, verdict.worst)
        self._worst = max(self._worst, verdict.worst, *(fault.error for fault in verdict.faults))
        if verdict.closest > self._closest and self._spec.elementwise:
            inputs = tuple(float(x.flat[verdict.closest_at].real) for x in np.broadcast_arrays(*trial.inputs))
            if all(map(math.isfinite, inputs)):
                self._closest, self.closest_inputs = verdict.closest, inputs
        for fault in verdict.faults:
            if entry := excuse_for(self.known, trial, fault):
                self._excused.setdefault(entry, Evidence(trial, fault)).add(trial, fault)
            else:
                self._evidence.setdefault(fault.key, Evidence(trial, fault)).add(trial, fault)

    def still_fails(self, trial: Trial) -> Verdict | None:
        """Tries a case without recording it."""
        verdict = trial.judge(self._caller.call([trial.job], self._timeout)[0])
        return verdict if any(not excuse_for(self.known, trial, fault) for fault in verdict.faults) else None

    def result(self) -> Result:
        investigation = Investigation(
            self._caller, self._support, self._oracle, self.known, self._timeout, self._slowest, self.clock
        )
        findings = investigation.findings(self._evidence)
        if any(finding.rule in ("out-of-bounds", "input-changed") for finding in findings):
            self._caller.restart()  # Its heap may be corrupt, and the next op must not be blamed.
        findings += [investigation.known_finding(entry, evidence) for entry, evidence in self._excused.items()]
        status = status_of(findings, self._elements)
        result = Result(backend=self._name, op=self._spec.name, dtype=self._dtype.name, status=status)
        result.note, result.large_skipped = self.note or self._refusal, bool(self.note)
        result.skipped, result.left_out = self._skipped, dict(self._left_out)
        result.contract = self._support.written_contract(self._spec)
        result.shapes_not_tried = [text for text, tried in self._asked_for.items() if not tried]
        if status == "unsupported":
            return result
        result.max_ulp, result.cases, result.elements = round(self._worst, 4), self._cases, self._elements
        result.bound = self._oracle.rules.bound if is_inexact(self._dtype) and self._spec.bound else None
        result.any_order, result.near_boundaries = self._oracle.allows_any_order, self._spec.rounds_to_integer
        result.layouts, result.layouts_copied = sorted(self._layouts), sorted(self._copied - self._layouts)
        result.findings, result.dialect = findings, list(self._oracle.rules.differences)
        # An entry's failure may be among the cases that were left out.
        unseen = [entry for entry in self.known if entry not in self._excused and not self._left_out]
        result.stale = [entry.reason for entry in unseen if not entry.some_machines]
        return result


def _expect(trials: Sequence[Trial]) -> list[object]:
    return [trial.expected for trial in trials]


def _defined_only(trial: Trial) -> Trial:
    """With ones in place of the operand elements that make an elementwise result undefined."""
    for position in reversed(range(len(trial.case.operands))):
        assert trial.signature is not None
        operand, undefined = trial.case.operands[position], trial.undefined.reshape(trial.signature.shape)
        places = np.arange(operand.drawn.size).reshape(operand.drawn.shape)
        values = operand.values.copy()
        values.reshape(-1)[np.broadcast_to(places, undefined.shape)[undefined]] = 1
        case = trial.case.with_values(position, values)
        parted = case.sharing and not case.sharing.holds(case.sharers)
        trial = Trial(replace(case, sharing=None) if parted else case, trial.oracle, trial.origin)
        if not trial.may_raise:
            break
    return trial
