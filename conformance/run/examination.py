"""One backend on one op and dtype: gathers faults case by case, then turns them into findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from conformance.cases.case import Case
from conformance.judge.terms import KINDS
from conformance.judge.verdict import Fault, Trial, Verdict
from conformance.oracle.expected import Oracle
from conformance.report.findings import make_finding
from conformance.report.known import KnownFailure
from conformance.report.results import Covered, Finding, Result
from conformance.run.call import Outcome
from conformance.run.host import Caller
from conformance.run.settings import Settings
from conformance.shrink import edits
from conformance.shrink.explain import structural_causes, value_causes
from conformance.shrink.search import Shrinker
from conformance.spec.dtypes import is_inexact

FATAL = ("crash", "timeout")
_MOST_DEATHS = {"crash": 4, "timeout": 2}


@dataclass
class _Evidence:
    """The cases that show one rule broken on one kind of input."""

    plainest: tuple[Trial, Fault]
    worst: tuple[Trial, Fault]

    def add(self, trial: Trial, fault: Fault) -> None:
        self.plainest = min(
            self.plainest, (trial, fault), key=lambda seen: (seen[1].marginal, bool(seen[0].traits), seen[0].case.size)
        )
        self.worst = max(self.worst, (trial, fault), key=lambda seen: seen[1].error)


class Examination:
    def __init__(self, name: str, caller: Caller, oracle: Oracle, settings: Settings) -> None:
        self._name, self._caller, self._oracle, self._settings = name, caller, oracle, settings
        self._spec, self._dtype = oracle.rules.spec, oracle.rules.dtype
        self.known = [entry for entry in settings.known if entry.is_about(name, self._spec.name, self._dtype)]
        self._evidence: dict[tuple[str, str], _Evidence] = {}
        self._excused: dict[KnownFailure, _Evidence] = {}
        self._cases = self._elements = 0
        self._worst = self._worst_right = self._slowest = 0.0
        self._deaths = dict.fromkeys(FATAL, 0)
        self._avoid_undefined = False
        self._layouts: set[str] = set()
        self._copied: set[str] = set()
        self._large_findings: list[Finding] = []
        self.note = ""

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
                pending = [self._defined_only(t) if t.signature and t.may_raise else t for t in pending]
            outcomes = self._caller.call([trial.job for trial in pending], self._settings.timeout)
            again = [trial for trial, outcome in zip(pending, outcomes, strict=False) if self._note(trial, outcome)]
            # One zero divisor must not keep the rest of the values from being judged.
            pending = (again if not self._avoid_undefined else []) + pending[len(outcomes) :]
            self._avoid_undefined |= bool(again)

    def _note(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the call failed on inputs for which the op is undefined."""
        verdict = trial.judge(outcome, self._worst_right)
        self._slowest = max(self._slowest, outcome.seconds)
        if outcome.failure == "unsupported":
            self.note = outcome.detail
        if outcome.failure in FATAL:
            self._deaths[outcome.failure] += 1
        for position in outcome.copied:
            self._copied |= trial.case.operands[position].traits
        if verdict.judged is not None and not outcome.failure:
            self._layouts |= (trial.traits if not outcome.copied else set()) or {"contiguous"}
        self.record(trial, verdict)
        elementwise = self._spec.family == "elementwise" and trial.signature is not None
        return outcome.failure in ("raised", *FATAL) and elementwise and trial.may_raise

    def record(self, trial: Trial, verdict: Verdict) -> None:
        self._cases += verdict.judged is not None
        self._elements += verdict.judged or 0
        self._worst_right = max(self._worst_right, verdict.worst)
        self._worst = max(self._worst, verdict.worst, *(fault.error for fault in verdict.faults))
        for fault in verdict.faults:
            fresh = _Evidence((trial, fault), (trial, fault))
            if entry := self._excuse(trial, fault):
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
            if not self._excuse(row, fault):
                finding = make_finding(row, fault, None, depends_on=["only past 2^31 elements"])
                self._large_findings.append(finding.model_copy(update={"case": None, "operands": []}))

    def still_fails(self, trial: Trial) -> Verdict | None:
        """Tries a case without recording it."""
        verdict = trial.judge(self._caller.call([trial.job], self._settings.timeout)[0])
        return verdict if any(not self._excuse(trial, fault) for fault in verdict.faults) else None

    def result(self) -> Result:
        findings = self._findings() or self._large_findings[:1]
        rules = {finding.rule for finding in findings}
        if rules & {"out-of-bounds", "input-changed"}:
            self._caller.restart()  # Its heap may be corrupt, and the next op must not be blamed.
        status = next(
            (rule for rule in FATAL if rule in rules), "fail" if rules else "known" if self._excused else "pass"
        )
        if status == "pass" and not self._elements:
            return Result(
                backend=self._name, op=self._spec.name, dtype=self._dtype.name, status="unsupported", note=self.note
            )
        findings += [self._known_finding(entry, evidence) for entry, evidence in self._excused.items()]
        return Result(
            backend=self._name,
            op=self._spec.name,
            dtype=self._dtype.name,
            status=status,  # type: ignore[arg-type]
            max_ulp=round(self._worst, 4),
            bound=self._oracle.rules.bound if is_inexact(self._dtype) and self._spec.bound else None,
            any_order=self._oracle.allows_any_order,
            near_boundaries=self._spec.rounds_to_integer,
            cases=self._cases,
            elements=self._elements,
            layouts=sorted(self._layouts),
            layouts_copied=sorted(self._copied - self._layouts),
            dialect=list(self._oracle.rules.differences),
            findings=findings,
            note=self.note,
            stale=[entry.reason for entry in self.known if entry not in self._excused and not entry.some_machines],
        )

    def _excuse(self, trial: Trial, fault: Fault) -> KnownFailure | None:
        needs = trial.traits | ({"out"} if trial.case.out is not None else set())
        size = trial.case.size
        return next((e for e in self.known if e.excuses(fault.rule, fault.kind, fault.error, needs, size)), None)

    def _defined_only(self, trial: Trial) -> Trial:
        """With ones in place of the operand elements that make a result undefined."""
        for position in reversed(range(len(trial.case.operands))) if self._spec.family == "elementwise" else ():
            assert trial.signature is not None
            operand, undefined = trial.case.operands[position], trial.undefined.reshape(trial.signature.shape)
            own_index = np.arange(operand.drawn.size).reshape(operand.drawn.shape)
            values = operand.values.copy()
            values.reshape(-1)[np.broadcast_to(own_index, undefined.shape)[undefined]] = 1
            trial = Trial(trial.case.with_operand(position, replace(operand, drawn=values)), self._oracle)
            if not trial.may_raise:
                break
        return trial

    def _probe(self, key: tuple[str, str] | None, case: Case, timeout: float | None = None) -> Fault | None:
        trial = Trial(case, self._oracle)
        if trial.signature is None and key != ("no-error", "any"):
            return None
        faults = trial.judge(self._caller.call([trial.job], timeout or self._settings.timeout)[0]).faults
        return next((f for f in faults if key in (None, f.key) and not self._excuse(trial, f)), None)

    def _findings(self) -> list[Finding]:
        findings: list[Finding] = []
        general: list[Finding] = []
        for key in sorted(self._evidence, key=lambda key: (("any", *KINDS).index(key[1]), key[0])):
            evidence = self._evidence[key]
            trial, fault = evidence.worst
            covered = Covered(rule=fault.rule, inputs=fault.kind, max_ulp=fault.error)
            alone = self._alone(trial, fault)
            if same := self._same_cause(general, evidence, alone is not None):
                same.covers.append(covered)
                continue
            finding = self._shrunk(*(alone or evidence.plainest))
            finding.covers.append(covered)
            findings.append(finding)
            if fault.index is not None and not any(cause.startswith("only on") for cause in finding.depends_on):
                general.append(finding)
        return findings

    def _alone(self, trial: Trial, fault: Fault) -> tuple[Trial, Fault] | None:
        """The fault on its one element, if it needs no more."""
        if self._spec.family != "elementwise" or fault.index is None:
            return None
        case = edits.one_element(trial.case, fault.index)
        again = self._probe(fault.key, case)
        return (Trial(case, self._oracle), again) if again else None

    def _same_cause(self, general: list[Finding], evidence: _Evidence, alone: bool) -> Finding | None:
        """An earlier finding that any values show, and that explains this fault too."""
        trial, fault = evidence.plainest
        if fault.index is None or not general:
            return None
        if alone:
            error = evidence.worst[1].error
            return next(
                (
                    f
                    for f in general
                    if f.size == 1 and f.rule == fault.rule and (error <= 4 * f.error or f.rule == "value")
                ),
                None,
            )
        candidates = [f for f in general if f.size > 1 or f.depends_on or self._spec.family != "elementwise"]
        candidates = [f for f in candidates if set(f.needs) - {"out"} <= trial.traits]
        return candidates[0] if candidates and self._probe(None, edits.with_ordinary_values(trial.case)) else None

    def _shrunk(self, trial: Trial, fault: Fault) -> Finding:
        # Waiting out the whole limit at each step would take minutes.
        patience = min(self._settings.timeout, max(1.0, 3 * self._slowest)) if fault.rule == "timeout" else None

        def as_bad(case: Case) -> Fault | None:
            again = self._probe(fault.key, case, patience)
            return again if again and (fault.marginal or not again.marginal) else None

        shrinker = Shrinker(self._spec, trial.case, fault, as_bad)
        suspect = None
        if fault.index is None and self._spec.family == "elementwise" and trial.signature and trial.may_raise:
            suspect = tuple(map(int, np.unravel_index(np.argmax(trial.undefined), trial.signature.shape)))
        shrinker.run(suspect)
        case, small = shrinker.case, shrinker.fault
        repeats = 1 if fault.rule in FATAL else 3
        if not all(self._probe(fault.key, case) for _ in range(repeats)):
            return self._finding(trial, fault, intermittent=True)
        causes = structural_causes(self._spec, case) if shrinker.finished and trial.signature else []
        causes += value_causes(case, small, partial(self._probe, None))
        detail = fault.detail if fault.rule == "timeout" else small.detail
        return self._finding(Trial(case, self._oracle), replace(small, detail=detail), depends_on=causes)

    def _known_finding(self, entry: KnownFailure, evidence: _Evidence) -> Finding:
        trial, fault = evidence.worst
        if self._spec.family != "elementwise" or fault.index is None or entry.needs or entry.min_size:
            return self._finding(*evidence.plainest, known=entry.reason)
        alone = Trial(edits.one_element(trial.case, fault.index), self._oracle)
        return self._finding(alone, replace(fault, index=(0,)), known=entry.reason)

    def _finding(self, trial: Trial, fault: Fault, **fields: object) -> Finding:
        return make_finding(trial, fault, self._caller.script(self._spec.name), **fields)
