"""A backend as pytest tests: one for each op and dtype, with known failures as xfail.

pytest loads this file in every project that has the package, so it imports the harness only when it is used.
"""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import pytest

__all__ = ["conformance_tests"]

T = TypeVar("T")
Names = str | Iterable[str]
Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def conformance_tests(
    backend: str | PathLike[str],
    *,
    ops: Names = (),
    dtypes: Names = (),
    known: Paths = (),
    specs: Paths = (),
    profile: str | None = None,
    seed: int = 0,
    quick: bool = False,
) -> Callable[..., None]:
    """A parametrised test. Assign it to a name like `test_kernels`. The options are those of `conformance check`."""
    checks = _checks(str(backend), ops, dtypes, known, specs, profile=profile, seed=seed, quick=quick)

    @pytest.mark.parametrize("check", checks.values(), ids=checks)
    def test(check: Callable[[], None]) -> None:
        check()

    return test


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "kernel conformance")
    for name in ("backend", "op", "dtype", "known", "specs"):
        group.addoption(
            f"--conformance-{name}", action="append", default=[], help=f"as --{name} of `conformance check`"
        )
    group.addoption("--conformance-quick", action="store_true", help="as --quick of `conformance check`")
    group.addoption("--conformance-profile", help="as --profile of `conformance check`")
    group.addoption("--conformance-seed", type=int, default=0, help="as --seed of `conformance check`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    def option(name: str) -> Any:
        return config.getoption(f"conformance_{name}")

    for backend in option("backend"):
        settings = {name: option(name) for name in ("profile", "seed", "quick")}
        try:
            checks = _checks(backend, option("op"), option("dtype"), option("known"), option("specs"), **settings)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        for name, check in checks.items():
            label = f"{Path(backend).stem}-{name}"
            items.append(_Check.from_parent(session, name=label, nodeid=f"conformance::{label}", check=check))


class _Check(pytest.Item):
    def __init__(self, *, check: Callable[[], None], **rest: Any) -> None:
        super().__init__(**rest)
        self._check = check

    def runtest(self) -> None:
        self._check()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike) else list(given)


def _in_standard_mode(function: Callable[..., T]) -> Callable[..., T]:
    """The oracle runs in pytest's process, where another test may have turned on flush-to-zero."""

    @wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> T:
        from conformance.run import float_mode

        with float_mode.standard():
            return function(*arguments, **keywords)

    return wrapper


@_in_standard_mode
def _checks(
    backend: str, ops: Names, dtypes: Names, known: Paths, specs: Paths, **settings: Any
) -> dict[str, Callable[[], None]]:
    from conformance.report.known import BUILT_IN, load_known
    from conformance.run.check import CheckUnit
    from conformance.run.plan import make_plan
    from conformance.run.scheduling import InProcess
    from conformance.run.settings import Settings
    from conformance.spec.catalogue import catalogue
    from conformance.validate import validate

    folders = tuple(Path(folder).absolute() for folder in _listed(specs))
    validate(catalogue(*folders))
    entries = load_known([*BUILT_IN, *map(Path, _listed(known))], catalogue(*folders))
    chosen = Settings(spec_folders=folders, known=entries, **settings)
    plan = make_plan(InProcess(), [backend], _listed(ops), _listed(dtypes), folders, chosen.quick)
    offered = plan.surveys[backend].dtypes
    cells = [cell for cell in plan.cells if dtypes or cell.dtype in map(str, offered.get(cell.op, [cell.dtype]))]
    return {f"{cell.op}-{cell.dtype}": partial(_run, CheckUnit(cell, chosen)) for cell in cells}


@_in_standard_mode
def _run(unit: Any) -> None:
    from conformance.report.coverage import BLUNT
    from conformance.report.finding_text import describe_result
    from conformance.run.check import run_check

    (result,) = run_check(unit)
    if result.failed:
        pytest.fail(describe_result(result), pytrace=False)
    if result.blunt:
        pytest.fail(f"nothing was judged: {BLUNT}", pytrace=False)
    if result.status == "known":
        pytest.xfail("; ".join(str(finding.known) for finding in result.findings))
    if result.status == "unsupported":
        pytest.skip(result.note or "unsupported")
