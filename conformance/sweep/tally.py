"""The counts of a sweep. Partial results merge in any order into the same whole."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from conformance.report.results import Finding, Result, Sweep
from conformance.report.tables import SEVERITY
from conformance.spec.dtypes import KINDS, Array, float_format


def binades_of(x: Array) -> tuple[Array, Array]:
    """The sign and exponent of each value. Subnormals and zero share the exponent below the least normal one."""
    if KINDS[x.dtype] != "float":
        x, floor, ceiling = x.real.astype(np.float64), -1, 1024
    else:
        form = float_format(x.dtype)
        x, floor, ceiling = x.astype(np.float64), int(np.log2(form.tiny)) - 1, int(np.frexp(form.max)[1])
    exponents = np.where(np.isfinite(x), np.where(x == 0, floor, np.frexp(x)[1] - 1), ceiling)
    return np.where(np.signbit(x), -1, 1), np.maximum(exponents, floor)


def worst_by_binade(x: Array, errors: Array) -> list[tuple[int, int, float]]:
    signs, exponents = binades_of(x)
    worst = np.full((2, 2200), -1.0)
    np.maximum.at(worst, ((signs > 0).astype(int), exponents + 1100), errors)
    return [
        (2 * side - 1, place - 1100, round(float(worst[side, place]), 4))
        for side, place in np.argwhere(worst >= 0).tolist()
    ]


def _rank(finding: Finding) -> tuple[float, list[str]]:
    return -finding.error, finding.operands


def merged(parts: Iterable[Result]) -> Result:
    """The results of one backend, op and dtype over different inputs."""
    parts = list(parts)
    sweeps = [(part.max_ulp or 0, part.sweep) for part in parts if part.sweep]
    status = min((part.status for part in parts), key=SEVERITY.index)
    if not sweeps:
        return next(part for part in parts if part.status == status)
    histogram: Counter[float] = Counter()
    binades: dict[tuple[int, int], float] = {}
    for _, sweep in sweeps:
        histogram.update(dict(sweep.histogram))
        for sign, exponent, error in sweep.binades:
            binades[sign, exponent] = max(error, binades.get((sign, exponent), 0))
    max_ulp, worst = min(sweeps, key=lambda pair: (-pair[0], not pair[1].worst_input, pair[1].worst_input))
    findings = sorted((finding for part in parts for finding in part.findings), key=_rank, reverse=True)
    counts = ("incorrectly_rounded", "over_bound", "special_mismatches")
    whole = Sweep(
        exhaustive=all(sweep.exhaustive for _, sweep in sweeps) and all(part.sweep for part in parts),
        worst_input=worst.worst_input,
        histogram=sorted(histogram.items()),
        binades=[(*key, binades[key]) for key in sorted(binades)],
        **{name: sum(getattr(sweep, name) for _, sweep in sweeps) for name in counts},
    )
    by_rule = {(finding.rule, finding.known or ""): finding for finding in findings}
    totals = {name: sum(getattr(part, name) for part in parts) for name in ("cases", "elements")}
    fields = {
        "status": status,
        "max_ulp": max_ulp,
        "sweep": whole,
        "findings": [by_rule[key] for key in sorted(by_rule)],
    }
    return next(part for part in parts if part.sweep).model_copy(update=fields | totals)
