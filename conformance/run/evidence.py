"""The cases on which a kernel was wrong, as they are gathered."""

from collections.abc import Sequence

from conformance.cases.case import Case
from conformance.judge.verdict import Fault, Trial
from conformance.report.known import KnownFailure

Sighting = tuple[Trial, Fault]
_MOST_KEPT = 96


class Evidence:
    """The cases that show one rule broken on one kind of input."""

    def __init__(self, trial: Trial, fault: Fault) -> None:
        self.plainest = self.worst = (trial, fault)
        self.after_another: Sighting | None = None
        """One whose wrong value may be a stale one, from the call before."""
        self._seen: list[tuple[Case, bool]] = []

    def add(self, trial: Trial, fault: Fault) -> None:
        self.plainest = min(self.plainest, (trial, fault), key=_intricacy)
        self.worst = max(self.worst, (trial, fault), key=lambda seen: seen[1].error)
        if trial.case.earlier and not fault.is_about_a_sequence:
            self.after_another = self.after_another or (trial, fault)
        if len(self._seen) < _MOST_KEPT:
            self._seen.append((trial.case, fault.marginal))

    def cases(self, marginal: bool) -> list[Case]:
        """An explanation must hold for all of these. An error that is barely past its bound may have another cause."""
        return [case for case, is_marginal in self._seen if marginal or not is_marginal]


def _intricacy(sighting: Sighting) -> tuple[bool, bool, bool, int]:
    (trial, fault), case = sighting, sighting[0].case
    return fault.marginal, bool(case.earlier or case.calls > 1), bool(trial.traits or case.sharing), case.size


def excuse_for(known: Sequence[KnownFailure], trial: Trial, fault: Fault) -> KnownFailure | None:
    needs = trial.traits | ({"out"} if trial.case.out is not None else set())
    return next((e for e in known if e.excuses(fault.rule, fault.kind, fault.error, needs, trial.case.size)), None)
