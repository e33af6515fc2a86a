"""Times one workload on every backend, in interleaved bursts."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from conformance.bench import stage
from conformance.bench.workloads import Workload
from conformance.cases.case import plain_case
from conformance.judge.verdict import Trial
from conformance.oracle import oracle_for
from conformance.oracle.evaluate import constant
from conformance.report.results import Timing
from conformance.run.host import Caller, Host
from conformance.run.worker import Died
from conformance.spec.dtypes import BOOL, KINDS, DType, is_inexact, real_dtype
from conformance.spec.fields import pick
from conformance.spec.model import Spec
from conformance.spec.overrides import rules_for
from conformance.spec.program import usual_program
from conformance.spec.signature import resolve

ROUNDS = 7
BURST_SECONDS = 0.02
_LONGEST_SECONDS = 1.0
"""A backend whose calls add up to this gets only three rounds."""
_TIMEOUT = 300


def value_ranges(spec: Spec, dtype: DType) -> list[tuple[float, float]]:
    """Everyday values within the op's domain: near its ends most libraries take a slow path."""
    if not spec.elementwise and usual_program(spec, dtype).functions & {"prod", "cumprod"}:
        return [(1 - 1e-5, 1 + 1e-5) if is_inexact(dtype) else (1, 3)] * len(spec.inputs)
    ranges = []
    for operand, own in zip(spec.inputs, spec.input_dtypes(dtype), strict=True):
        low, high = (-4.0, 4.0) if is_inexact(own) else (-100.0 * (KINDS[own] == "signed"), 100.0)
        if own != BOOL and (ends := pick(operand.domain, dtype)):
            first, last = (constant(end, real_dtype(own)) for end in ends)
            low, high = max(low, float(first or 0)), min(high, float(last or 0))
            low, high = (low, high) if low < high else (float(first or 0), float(last or 0))
        ranges.append((low, high))
    return ranges


class Bench:
    def __init__(self, callers: Mapping[str, Caller]) -> None:
        self._callers = callers
        self._on_gpu = {name: caller.apply(stage.on_gpu, timeout=_TIMEOUT) for name, caller in callers.items()}
        self._copy_rates: dict[int, dict[bool, float]] = {}

    def measure(self, spec: Spec, dtype: DType, workload: Workload) -> list[Timing]:
        signature = resolve(spec, workload.views, workload.params)
        moved = sum(math.prod(view.shape) * view.dtype.itemsize for view in workload.views)
        moved += sum(
            math.prod(shape) * y.itemsize for shape, y in zip(signature.shapes, signature.result_dtypes, strict=True)
        )
        rates = self._copy_rate(workload.elements * dtype.itemsize)
        timings = {
            name: Timing(
                backend=name,
                op=spec.name,
                dtype=dtype.name,
                case=workload.name,
                elements=workload.elements,
                bytes=moved,
            )
            for name in self._callers
        }
        ready = [name for name, timing in timings.items() if self._prepare(spec, dtype, workload, timing)]
        for name, times in self._bursts(ready).items():
            low, median, high = np.percentile(times, [25, 50, 75]).tolist()
            timings[name].seconds, timings[name].spread = median, (high - low) / median
            if rate := rates.get(self._on_gpu[name]):
                timings[name].copy_share = moved / median / rate
        ranked = {name: timing.seconds for name, timing in timings.items() if timing.seconds and not timing.note}
        for name, seconds in ranked.items():
            if others := [other for peer, other in ranked.items() if peer != name]:
                timings[name].ratio = min(others) / seconds
        return list(timings.values())

    def _prepare(self, spec: Spec, dtype: DType, workload: Workload, timing: Timing) -> bool:
        """Whether there is a call to time. `timing.note` says why a result is not ranked."""
        caller = self._callers[timing.backend]
        # Asked directly, a worker that holds large inputs would take itself for bloated, and start again.
        support = caller.apply(Host.support, spec.name, timeout=_TIMEOUT)
        timing.note = "unsupported"
        if support is None or dtype not in support.dtypes:
            return False
        left_out = workload.params.keys() - support.params
        if (
            any(workload.params[name] != spec.defaults.get(name) for name in left_out)
            or len(workload.views) > len(spec.inputs) - support.inputs_left_out
        ):
            return False
        workload = replace(
            workload, params={name: own for name, own in workload.params.items() if name not in left_out}
        )
        try:
            staged = caller.apply(stage.stage, workload, timeout=_TIMEOUT)
        except Died as died:
            timing.note = died.args[0]
            return False
        if staged.sample.failure:
            timing.note = staged.sample.failure
            return False
        support = caller.support(spec.name)
        assert support is not None
        oracle = oracle_for(rules_for(spec, dtype, None, caller.describe().dialect, support.contract.tolerance))
        with np.errstate(all="ignore"):
            verdict = Trial(plain_case(*staged.inputs, **workload.params), oracle).judge(staged.sample)
        timing.max_ulp = max([verdict.worst, *(fault.error for fault in verdict.faults)])
        timing.note = "wrong: not ranked" if verdict.faults else "made contiguous: not ranked" if staged.copied else ""
        timing.first_call_seconds, timing.transfer_seconds = staged.first_call, staged.transfer
        return True

    def _bursts(self, names: Sequence[str]) -> dict[str, list[float]]:
        """A short call right after another library's can take twice as long, hence bursts and not single calls."""
        times: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(ROUNDS + 1):
            for name in [name for name, own in times.items() if len(own) < 4 or sum(own) < _LONGEST_SECONDS]:
                try:
                    times[name].append(self._callers[name].apply(stage.burst, BURST_SECONDS, timeout=_TIMEOUT))
                except Died:
                    del times[name]
        return {name: own[1:] for name, own in times.items()}

    def _copy_rate(self, size: int) -> dict[bool, float]:
        """Bytes read and written per second by the fastest copy of about this size, on the CPU and on the GPU."""
        size = 1 << round(math.log2(size))
        if size not in self._copy_rates:
            places = {}
            for name, caller in self._callers.items():
                with suppress(Died):
                    places[name] = caller.apply(stage.stage_copy, size, timeout=_TIMEOUT)
            rates = self._copy_rates[size] = {}
            for name, times in self._bursts([name for name, place in places.items() if place is not None]).items():
                rates[places[name]] = max(rates.get(places[name], 0), 2 * size / float(np.median(times)))
        return self._copy_rates[size]
