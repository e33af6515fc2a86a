"""Runs a stored finding's case again, as it is."""

import numpy as np

from conformance.cases.fitting import fit
from conformance.errors import UsageError
from conformance.judge.verdict import Trial
from conformance.oracle import oracle_for
from conformance.report.findings import make_finding
from conformance.report.results import Finding, Result, status_of
from conformance.run.host import Caller
from conformance.run.settings import Settings
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import as_dtype
from conformance.spec.overrides import rules_for

_INTERMITTENT_TRIES = 20


def replay_finding(name: str, caller: Caller, stored: Result, finding: Finding, settings: Settings) -> Result:
    spec, dtype = catalogue(*settings.spec_folders)[stored.op], as_dtype(stored.dtype)
    result = Result(backend=name, op=spec.name, dtype=dtype.name, status="unsupported")
    assert finding.case is not None
    case, support = finding.case.restore(spec), caller.support(spec.name)
    if len(case.operands) > len(spec.inputs) or dtype not in spec.supported:
        raise UsageError(f"a stored case does not fit the spec of {spec.name}")
    if support is None or dtype not in support.dtypes or not (fitted := fit(case, spec, support)):
        return result
    with np.errstate(all="ignore"):
        rules = rules_for(spec, dtype, settings.profile, caller.describe().dialect, support.contract.tolerance)
        trial = Trial(fitted, oracle_for(rules))
        for _ in range(_INTERMITTENT_TRIES if finding.intermittent else 1):
            outcome = caller.call([trial.job], settings.timeout)[0]
            if faults := trial.judge(outcome).faults:
                result.findings = [make_finding(trial, fault, None) for fault in faults]
                result.status, result.elements = status_of(result.findings, 1), 1
                break
            result.status = "unsupported" if outcome.failure == "unsupported" else "pass"
    return result
