"""The unit of work of `conformance check`."""

from dataclasses import dataclass

from conformance.report.results import Result
from conformance.run.plan import Cell
from conformance.run.scheduling import worker_for
from conformance.run.settings import Settings
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import DTYPES


@dataclass(frozen=True)
class CheckUnit:
    cell: Cell
    settings: Settings
    earlier: tuple[Result, ...] = ()
    large: bool = False

    def __str__(self) -> str:
        return f"{self.cell.op} {self.cell.dtype}"


def run_check(unit: CheckUnit) -> list[Result]:
    # Here, so that the process that only plans and prints never loads MPFR or Hypothesis.
    from conformance.run.cell import check_cell

    folders = unit.settings.spec_folders
    callers = {backend: worker_for(backend, folders) for backend in unit.cell.backends}
    spec, dtype = catalogue(*folders)[unit.cell.op], DTYPES[unit.cell.dtype]
    return check_cell(callers, spec, dtype, unit.settings, unit.earlier, unit.large)
