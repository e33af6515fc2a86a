"""Known-failure files. An entry excuses its own kind of failure, never a whole op."""

import math
from collections.abc import Iterable, Iterator, Set
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import Field

from conformance.cases.layout import Trait
from conformance.judge.terms import Kind, Rule
from conformance.report.files import write_text
from conformance.report.numbers import as_formulas
from conformance.report.results import Finding, Result
from conformance.report.stored_case import plain_params
from conformance.spec.catalogue import SPECS, Catalogue
from conformance.spec.dtypes import DType
from conformance.spec.fields import DTypeName, Float, OneOrMore, Record, expand
from conformance.spec.model import Call
from conformance.spec.yaml_file import YamlFile

BUILT_IN = tuple(sorted((SPECS / "known").glob("*.yaml")))
_HEADROOM = 1.5
"""Another seed finds a somewhat worse input for the same fault."""
_HEADROOM_IF_LARGE = 8
"""A large error comes from cancellation, which depends steeply on how near a sample falls."""

Need = Literal[Trait, "out"]


class KnownFailure(Record):
    backend: str
    op: str
    dtypes: OneOrMore[DTypeName]
    rules: OneOrMore[Rule]
    inputs: OneOrMore[Literal[Kind, "any"]]
    max_ulp: Annotated[Float, Field(ge=0)] = math.inf
    needs: OneOrMore[Need] = ()
    min_size: int = 0
    reason: Annotated[str, Field(min_length=1)]
    witness: Call | None = None
    some_machines: bool = False
    """It depends on the processor or the library's build, so it is not stale where it does not show."""

    def __hash__(self) -> int:
        return hash((self.op, self.reason))

    def is_about(self, backend: str, op: str, dtype: DType) -> bool:
        named = Path(backend).name == Path(self.backend).name or fnmatchcase(backend, self.backend)
        return op == self.op and named and dtype in expand(self.dtypes)

    def excuses(self, rule: str, kind: str, error: float, traits: Set[str], size: int) -> bool:
        within = rule != "accuracy" or error <= self.max_ulp
        on_inputs = kind in self.inputs or "any" in self.inputs
        return rule in self.rules and on_inputs and within and set(self.needs) <= traits and size >= self.min_size


class KnownFile(Record):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    known: tuple[KnownFailure, ...]


def load_known(paths: Iterable[Path], catalogue: Catalogue) -> tuple[KnownFailure, ...]:
    entries = []
    for path in paths:
        file = YamlFile(path, shipped=path in BUILT_IN)
        for index, entry in enumerate(file.validate(KnownFile).known):
            try:
                spec = catalogue[entry.op]
                if entry.witness and path not in BUILT_IN:
                    _try_witness(entry, spec)
            except (ValueError, TypeError, KeyError) as error:
                raise file.error(["known", index], str(error)) from None
            entries.append(entry.model_copy(update={"op": spec.name}))
    return tuple(entries)


def _try_witness(entry: KnownFailure, spec: Any) -> None:
    from conformance.cases.generate import example_case

    assert entry.witness is not None
    for dtype in expand(entry.dtypes):
        example_case(spec, dtype, entry.witness)


def write_baseline(path: Path, results: Iterable[Result], kept: Iterable[KnownFailure], catalogue: Catalogue) -> int:
    """Writes the `kept` entries and one for each new finding. Gives their number."""
    entries = [entry.model_dump(mode="python", exclude_defaults=True) for entry in kept]
    for result in results:
        for finding in result.findings:
            if finding.known is None:
                entries += _entries(result, finding, catalogue)
    text = yaml.safe_dump(
        {"format": 1, "known": entries}, sort_keys=False, default_flow_style=None, width=110, allow_unicode=True
    )
    write_text(path, text)
    return len(entries)


def _entries(result: Result, finding: Finding, catalogue: Catalogue) -> Iterator[dict[str, Any]]:
    for rule in dict.fromkeys(covered.rule for covered in finding.covers):
        covers = [covered for covered in finding.covers if covered.rule == rule]
        entry: dict[str, Any] = {"backend": result.backend, "op": result.op, "dtypes": result.dtype, "rules": rule}
        entry["inputs"] = [covered.inputs for covered in covers]
        # A lost or misplaced element has an error of any size.
        if rule == "accuracy" and (worst := max(covered.max_ulp for covered in covers)) < 1e5:
            entry["max_ulp"] = math.ceil(worst * (_HEADROOM if worst < 256 else _HEADROOM_IF_LARGE) * 10) / 10
        if finding.needs and not finding.intermittent:
            entry["needs"] = list(finding.needs)
        if finding.size > 16 and not finding.intermittent and rule != "accuracy":
            entry["min_size"] = finding.size // 2
        entry["reason"] = "; ".join([finding.message, *finding.depends_on])
        if finding.case and rule == finding.rule and finding.size <= 16 and not finding.needs:
            case = finding.case.restore(catalogue[result.op])
            if len({np.shape(x.drawn) for x in case.operands}) == 1 and not case.operands[-1].absent:
                entry["witness"] = {
                    "inputs": [as_formulas(x.values) for x in case.operands],
                    "params": plain_params(case),
                }
        yield entry
