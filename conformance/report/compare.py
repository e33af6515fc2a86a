"""What changed between two runs."""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from conformance.report.coverage import contract_text
from conformance.report.results import Result, Results, Timing
from conformance.report.tables import duration_text, ulp_text
from conformance.spec.contract import SizeRule

_LEAST_SLOWDOWN = 0.1
_ERROR_GROWTH = 1.25
"""Sampled errors differ by about this much from seed to seed."""
_REFUSALS_GROWTH, _CASES_KEPT = 0.03, 0.75


class Change(NamedTuple):
    what: str
    change: str
    worse: bool


def changes(old: Results, new: Results) -> list[Change]:
    """If each run has just one backend, they are compared whatever their names."""
    single = all(len({item.backend for item in run.records}) == 1 for run in (old, new))

    def label(item: Result | Timing) -> str:
        case = f" {item.case}" if isinstance(item, Timing) else ""
        return f"{item.op} {item.dtype}{case}" + ("" if single else f" on {item.backend}")

    found = []
    before, after = ({label(item): item for item in run.results} for run in (old, new))
    for key in {**before, **after}:
        if key not in after:
            found.append(Change(key, "only in the old run", False))
        elif key not in before:
            found.append(Change(key, f"only in the new run: {after[key].status}", after[key].failed))
        else:
            pair = before[key], after[key]
            found += [Change(key, *change) for change in (*_result_changes(*pair), *_coverage_changes(*pair))]
    timed = {label(timing): timing for timing in old.timings}
    for timing in new.timings:
        if label(timing) in timed:
            found += [Change(label(timing), *change) for change in _timing_changes(timed[label(timing)], timing)]
    return found


def _kinds_of_failure(result: Result) -> set[tuple[str, str]]:
    covered = {(own.rule, own.inputs) for finding in result.findings for own in finding.covers}
    return covered or {(finding.rule, finding.inputs) for finding in result.findings}


def _result_changes(old: Result, new: Result) -> Iterator[tuple[str, bool]]:
    before, after = _kinds_of_failure(old), _kinds_of_failure(new)
    if old.status != new.status:
        newly_fails = new.failed and not old.failed and bool(after - before or not after)
        yield f"{old.status} → {new.status}", newly_fails or new.status == "unsupported"
    for kinds, verb, worse in ((after - before, "new", True), (before - after, "gone", False)):
        if kinds:
            yield f"{verb}: {', '.join(f'{rule} on {inputs} inputs' for rule, inputs in sorted(kinds))}", worse
    if old.max_ulp is not None and new.max_ulp is not None:
        low, high = sorted((old.max_ulp, new.max_ulp))
        if high > max(low, 0.5) * _ERROR_GROWTH:
            worse = new.max_ulp > old.max_ulp and new.status != "pass"
            yield f"max ULP {ulp_text(old.max_ulp)} → {ulp_text(new.max_ulp)}", worse


def _coverage_changes(old: Result, new: Result) -> Iterator[tuple[str, bool]]:
    """A kernel that fails may be given up on early, so the counts of its cases say nothing."""
    if old.failed or new.failed or "unsupported" in (old.status, new.status):
        return
    if old.contract != new.contract:
        narrower = _rules_out_more(old.contract, new.contract)
        yield f"contract {contract_text(old.contract)} → {contract_text(new.contract)}", narrower
    refuses_more = new.refused_share > old.refused_share + _REFUSALS_GROWTH
    if refuses_more or old.refused_share > new.refused_share + _REFUSALS_GROWTH:
        shares = f"{old.refused_share:.0%} → {new.refused_share:.0%} of cases refused"
        yield f"coverage {'fell' if refuses_more else 'rose'}: {shares}", refuses_more
    elif new.cases < old.cases * _CASES_KEPT:
        yield f"coverage fell: {old.cases:,} → {new.cases:,} cases", True


def _rules_out_more(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether the old contract admits a call that the new one does not."""
    keeps_sizes = all(
        SizeRule.model_validate(rule).includes(SizeRule.model_validate(old.get("shape", {}).get(key, {})))
        for key, rule in new.get("shape", {}).items()
    )
    keeps_layouts = "layouts" not in new or ("layouts" in old and set(old["layouts"]) <= set(new["layouts"]))
    (old_low, old_high), (low, high) = _values_taken(old), _values_taken(new)
    keeps_values = "values" not in new or ("values" in old and low <= old_low and old_high <= high)
    return not (keeps_sizes and keeps_layouts and keeps_values)


def _values_taken(contract: dict[str, Any]) -> tuple[float, float]:
    values = contract.get("values", {})
    low, high = map(float, values.get("range", ("-inf", "inf")))
    limit = sys.float_info.max if values.get("finite") else math.inf
    return max(low, -limit), min(high, limit)


def _timing_changes(old: Timing, new: Timing) -> Iterator[tuple[str, bool]]:
    if old.note != new.note:
        yield f"{old.note or 'ranked'} → {new.note or 'ranked'}", not old.note
    if old.seconds and new.seconds:
        noise, factor = 1 + _LEAST_SLOWDOWN + old.spread + new.spread, new.seconds / old.seconds
        if not 1 / noise <= factor <= noise:
            verdict = f"{factor:.2f}× slower" if factor > 1 else f"{1 / factor:.2f}× faster"
            yield f"{duration_text(old.seconds)} → {duration_text(new.seconds)}: {verdict}", factor > 1
