"""The part of a benchmark that runs in a backend's process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.bench.workloads import View, Workload, dense
from conformance.run.call import Outcome, failed
from conformance.run.host import Host
from conformance.spec.dtypes import Array

_SAMPLED = 4096
_SAMPLED_LINES = 4
_LONGEST_JUDGED = 1 << 22
_staged: dict[str, Callable[[], Any]] = {}


@dataclass
class Staged:
    sample: Outcome
    """Part of the first call's result."""
    inputs: list[Array]
    """The inputs of that part."""
    copied: bool = False
    first_call: float = 0
    transfer: float = 0


def stage(host: Host, workload: Workload) -> Staged:
    """Puts the inputs on the backend and makes the first call. `burst` then repeats it."""
    _staged.clear()
    try:
        with np.errstate(all="ignore"):
            return _stage(host, workload)
    except Exception as error:
        return Staged(failed(host.backend, error), [])


def _stage(host: Host, workload: Workload) -> Staged:
    backend, kernel = host.backend, host.kernel(workload.op)
    buffers = [view.buffer(seed) for seed, view in enumerate(workload.views)]
    start = time.perf_counter()
    operands, copied = zip(
        *(_placed(host, *pair) for pair in zip(workload.views, buffers, strict=True)), strict=True
    )
    backend.synchronize(operands)
    transferred = time.perf_counter()
    _staged["call"] = lambda: kernel(*operands, **workload.params)
    backend.synchronize(result := _staged["call"]())
    called = time.perf_counter()
    inputs = [view.of(buffer) for view, buffer in zip(workload.views, buffers, strict=True)]
    if "axis" in workload.params and inputs[0].ndim == 1 and inputs[0].size > _LONGEST_JUDGED:
        inputs = [inputs[0][:_LONGEST_JUDGED].copy()]
        result = kernel(backend.asarray(inputs[0]), **workload.params)
    outputs = [
        backend.to_numpy(output) for output in (result if isinstance(result, tuple | list) else [result])
    ]
    inputs, outputs = _sample(host.catalogue[workload.op].family, workload, inputs, outputs)
    return Staged(Outcome(outputs), inputs, any(copied), called - transferred, transferred - start)


def _placed(host: Host, view: View, buffer: Array) -> tuple[Any, bool]:
    if view.of(buffer).flags.c_contiguous:
        return host.backend.asarray(view.of(buffer)), False
    try:
        return host.backend.as_strided(host.backend.asarray(buffer), view.shape, view.strides, 0), False
    except NotImplementedError:
        return host.backend.asarray(view.of(buffer).copy()), True


def _sample(
    family: str, workload: Workload, inputs: list[Array], outputs: list[Array]
) -> tuple[list[Array], list[Array]]:
    if family == "elementwise":
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        places = np.linspace(0, np.prod(shape) - 1, _SAMPLED).astype(np.intp)
        return [np.broadcast_to(x, shape).flat[places] for x in inputs], [y.flat[places] for y in outputs]
    if "axis" not in workload.params or inputs[0].ndim != 2:
        return inputs, outputs
    across = 1 if workload.params["axis"] == 0 else 0
    lines = np.linspace(0, inputs[0].shape[across] - 1, _SAMPLED_LINES).astype(np.intp)
    return [inputs[0].take(lines, across), *inputs[1:]], [
        y.take(lines, across if y.ndim == 2 else 0) for y in outputs
    ]


def stage_copy(host: Host, size: int) -> bool | None:
    """Stages a copy of so many bytes. Says whether it is on a GPU, or None if the backend has no copy."""
    _staged.clear()
    backend: Any = host.backend
    try:
        source = backend.asarray(dense((max(size // 4, 1),), np.dtype("float32")).buffer(0))
        _staged["call"] = lambda: backend.copy(source)
        backend.synchronize(_staged["call"]())
    except (AttributeError, NotImplementedError):
        return None
    return on_gpu(host)


def on_gpu(host: Host) -> bool:
    return bool(vars(host.backend).get("on_gpu"))


def burst(host: Host, seconds: float) -> float:
    """The time of one call, from calls in a row that take about so long. Each allocates its output."""
    call, wait = _staged["call"], host.backend.synchronize
    # A GPU's launches are queued, as in a program. On a CPU each result is awaited, as JAX would otherwise not.
    queued = on_gpu(host)
    with np.errstate(all="ignore"):
        start = time.perf_counter()
        wait(call())
        count = min(max(int(seconds / (time.perf_counter() - start)), 1), 5000)
        start = time.perf_counter()
        for _ in range(count - 1):
            call() if queued else wait(call())
        wait(call())
    return (time.perf_counter() - start) / count
