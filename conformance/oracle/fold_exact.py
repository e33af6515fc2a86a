"""Float folds in MPFR and MPC, for correctly rounded references."""

import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import gmpy2
import numpy as np

from conformance.oracle import multiprecision
from conformance.oracle.evaluate import PRECISIONS, as_multiprecision, convert, rows_from
from conformance.spec.dtypes import Array
from conformance.spec.families import Params

Line = list[Any]


def _logaddexp(a: Any, b: Any) -> Any:
    if gmpy2.is_nan(a) or gmpy2.is_nan(b):
        return gmpy2.nan()
    low, high = sorted((a, b))
    return high if gmpy2.is_infinite(high) else high + gmpy2.log1p(gmpy2.exp(low - high))


_STEPS: dict[str, tuple[Callable[[Any, Any], Any], float]] = {
    "sum": (operator.add, 0),
    "prod": (operator.mul, 1),
    "logsumexp": (_logaddexp, -np.inf),
}


def _prefixes(fold: str, line: Line) -> Line:
    step, identity = _STEPS[fold]
    return list(accumulate(line, step)) or [gmpy2.mpfr(identity)]


def _mean(line: Line) -> Any:
    total, count = _prefixes("sum", line)[-1], gmpy2.mpfr(len(line))
    return gmpy2.mpc(total.real / count, total.imag / count) if type(total) is gmpy2.mpc else total / count


def _fold(fold: str, line: Line, scan: bool, params: Params) -> Line:
    if fold in _STEPS:
        return _prefixes(fold, line)[0 if scan else -1 :]
    if fold == "mean":
        return [_mean(line)]
    if fold == "var":
        mean = _mean(line)
        return [gmpy2.fsum((x - mean) ** 2 for x in line) / (len(line) - params.get("correction", 0))]
    peak = max(params["beta"] * x for x in line)
    exponents = [params["beta"] * x - peak for x in line]
    total = _prefixes("logsumexp", exponents)[-1]
    return [gmpy2.exp(z - total) if fold == "softmax" else z - total for z in exponents]


def exact_fold(fold: str, lines: Array, scan: bool, params: Params) -> Array:
    """The correctly rounded results, line after line."""
    numbers = [as_multiprecision(line) for line in lines]
    with multiprecision.precision(PRECISIONS[2 if fold in ("sum", "mean", "var") else 1]):
        results = [convert((y,), lines.dtype) for line in numbers for y in _fold(fold, line, scan, params)]
    return rows_from(results, lines.dtype)["wanted"]
