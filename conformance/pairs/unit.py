"""A pair as a unit of work of `conformance check`, and the replay of its findings."""

import multiprocessing
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from conformance.errors import UsageError
from conformance.pairs.holders import Isolated
from conformance.pairs.portable.recipe import Recipe
from conformance.pairs.terms import Pairing, Source
from conformance.report.results import Finding, Result, status_of
from conformance.run.check import CheckUnit, run_check
from conformance.run.settings import Settings


@dataclass(frozen=True)
class PairUnit:
    cell: Pairing
    settings: Settings
    deadline: float | None = None
    turns_left: int = 1
    """Both are as for a cell."""

    def __str__(self) -> str:
        return self.cell.source.name


Unit = CheckUnit | PairUnit


def run_unit(unit: Unit) -> list[Result]:
    return run_pair(unit) if isinstance(unit, PairUnit) else run_check(unit)


def run_pair(unit: PairUnit) -> list[Result]:
    """A pair that cannot be judged has a result that says why, so that the others of a folder go on."""
    # Here, so that the process that only plans and prints never loads MPFR.
    from conformance.pairs.examination import examine

    # Dask marks its workers as daemons, which may not start processes.
    multiprocessing.current_process().daemon = False
    source, settings = unit.cell.source, unit.settings
    if unit.deadline is not None:
        settings = replace(settings, budget=max(unit.deadline - time.time(), 0) / unit.turns_left)
    holder = Isolated(source, settings.profile, settings.seed)
    try:
        results = examine(holder, source, unit.cell.backend, settings)
        for result in results if settings.notes_sources else ():
            result.sources = holder.ask("sources", Path(source.backend) if source.backend.endswith(".py") else None)
        return results
    except UsageError as error:
        cell = {
            "backend": unit.cell.backend,
            "op": source.name,
            "dtype": source.dtype or "",
            "reference": source.reference or "",
        }
        return [Result(**cell, status="unsupported", obstacle=str(error))]  # type: ignore[arg-type]
    finally:
        holder.restart()


def replay_pair(backend: str | None, stored: Result, finding: Finding, settings: Settings) -> Result:
    from conformance.pairs.examination import Examination
    from conformance.pairs.findings import finding_for

    assert finding.pair is not None
    source = Source(**finding.pair.source)
    source = replace(source, backend=backend or source.backend)
    recipe = Recipe(**{name: _frozen(value) for name, value in finding.pair.recipe.items()})
    holder = Isolated(source, settings.profile, recipe.seed)
    try:
        outcome = Examination(holder, source, holder.ask("facts"), settings, {}).outcome_of(recipe)
    finally:
        holder.restart()
    findings = [finding_for(source, recipe, fault, outcome, [(recipe, fault)]) for fault in outcome.faults]
    status = status_of(findings, outcome.judged)
    return Result(
        backend=source.backend, op=stored.op, dtype=stored.dtype, status=status, findings=findings, elements=1
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
