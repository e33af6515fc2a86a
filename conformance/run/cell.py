"""Checks one op in one dtype on several backends, which share the cases and their references."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from conformance.cases.case import Case
from conformance.cases.fitting import fit
from conformance.cases.generate import example_case, generate
from conformance.judge.verdict import Trial
from conformance.oracle import oracle_for
from conformance.protocol import Support
from conformance.report.results import Result
from conformance.run.examination import Examination
from conformance.run.host import Caller
from conformance.run.large import check_large
from conformance.run.settings import Settings
from conformance.spec.dtypes import DType
from conformance.spec.model import Spec
from conformance.spec.overrides import Rules, rules_for

_BATCH_ELEMENTS = 1 << 19


def check_cell(
    callers: Mapping[str, Caller],
    spec: Spec,
    dtype: DType,
    settings: Settings,
    earlier: Sequence[Result] = (),
    large: bool = False,
) -> list[Result]:
    """One result for each backend. `earlier` holds failures of past runs, which are tried first."""
    results: dict[str, Result] = {}
    groups: dict[tuple[Rules, Support], dict[str, Caller]] = {}
    for name, caller in callers.items():
        support = caller.support(spec.name)
        if support is None or dtype not in support.dtypes:
            results[name] = Result(backend=name, op=spec.name, dtype=dtype.name, status="unsupported")
        else:
            rules = rules_for(spec, dtype, settings.profile, caller.describe().dialect)
            groups.setdefault((rules, replace(support, dtypes=frozenset([dtype]))), {})[name] = caller
    with np.errstate(all="ignore"):
        for (rules, support), group in groups.items():
            results |= _check_group(group, rules, support, settings, earlier, large)
    return [results[name] for name in callers]


def _check_group(
    callers: Mapping[str, Caller],
    rules: Rules,
    support: Support,
    settings: Settings,
    earlier: Sequence[Result],
    large: bool,
) -> dict[str, Result]:
    oracle, spec = oracle_for(rules), rules.spec
    examinations = {name: Examination(name, caller, oracle, settings) for name, caller in callers.items()}

    def trials(cases: list[Case]) -> list[Trial]:
        valid = [
            case for case in cases if len(case.operands) <= len(spec.inputs) and case.params.keys() <= support.params
        ]
        return [
            Trial(fitted, oracle) for case in valid if case.signature(spec) and (fitted := fit(case, spec, support))
        ]

    relapses = [
        (examinations[result.backend], trial, examinations[result.backend].still_fails(trial))
        for result in earlier
        if result.backend in examinations
        for trial in trials([finding.case.restore(spec) for finding in result.findings if finding.case])
    ]
    for batch in _batches(generate(rules, support, settings.seed, settings.quick)):
        shared = [Trial(case, oracle) for case in batch]
        oracle.foresee((trial.inputs, trial.signature) for trial in shared if trial.signature)
        for examination in examinations.values():
            examination.run(shared)
    for name, examination in examinations.items():
        witnesses = [example_case(spec, rules.dtype, entry.witness) for entry in examination.known if entry.witness]
        examination.run(trials(witnesses))
        if large:
            check_large(callers[name], examination, oracle, support, settings)
    for examination, trial, verdict in relapses:
        # Only where the generated cases found nothing, so that a seed's results do not depend on the past.
        if verdict and not examination.faulty:
            examination.record(trial, verdict)
    return {name: examination.result(support) for name, examination in examinations.items()}


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    batch, elements = [], 0
    for case in cases:
        batch.append(case)
        if (elements := elements + case.size) >= _BATCH_ELEMENTS:
            yield batch
            batch, elements = [], 0
    yield batch
