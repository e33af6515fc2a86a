"""One call of a backend's kernel. This is all that runs in the kernel's process, so it imports no oracle."""

import warnings
from typing import Any

import numpy as np

from conformance.cases.job import Job, Outcome
from conformance.cases.layout import Placed
from conformance.protocol import Backend
from conformance.spec.dtypes import Array
from conformance.spec.model import Spec


class _Staged:
    """A view on the backend, and the buffer behind it."""

    def __init__(self, backend: Backend, placed: Placed) -> None:
        self._backend, self._placed, self.copied = backend, placed, False
        try:
            self._buffer = backend.asarray(placed.buffer.copy())
            self.view = backend.as_strided(self._buffer, placed.shape, placed.strides, placed.offset)
        except NotImplementedError:
            self.view = self._buffer = backend.asarray(placed.view().copy())
            self.copied = True

    def changed(self) -> bool:
        before = self._placed.view() if self.copied else self._placed.buffer
        return self._backend.to_numpy(self._buffer).tobytes() != before.tobytes()

    def read(self) -> tuple[Array, bool]:
        """The view's elements, and whether anything around them was written."""
        after = self._backend.to_numpy(self._buffer).copy()
        if self.copied:
            return after, False
        values = self._placed.view(after).copy()
        self._placed.view(after).view(f"V{after.itemsize}")[...] = self._placed.view().view(f"V{after.itemsize}")
        return values, after.tobytes() != self._placed.buffer.tobytes()


def perform(backend: Backend, spec: Spec, kernel: Any, job: Job) -> Outcome:
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _perform(backend, spec, kernel, job)
    except (Exception, SystemExit) as error:
        return failed(backend, error)


def failed(backend: Backend, error: BaseException) -> Outcome:
    if isinstance(error, NotImplementedError):
        return Outcome(failure="unsupported", detail=str(error)[:200])
    broken = not _still_works(backend)
    failure = "crash" if broken or isinstance(error, SystemExit | MemoryError) else "raised"
    return Outcome(failure=failure, detail=f"{type(error).__name__}: {error}"[:600])


def _perform(backend: Backend, spec: Spec, kernel: Any, job: Job) -> Outcome:
    staged = {i: _Staged(backend, x) for i, x in enumerate(job.operands) if isinstance(x, Placed)}
    outs = [staged[out] if isinstance(out, int) else _Staged(backend, out) for out in job.outs]
    keywords = dict(job.params)
    if outs:
        keywords["out"] = outs[0].view if len(outs) == 1 else tuple(out.view for out in outs)
    result = kernel(*(staged[i].view if i in staged else x for i, x in enumerate(job.operands)), **keywords)
    outcome = Outcome(copied=[position for position, operand in staged.items() if operand.copied])
    if outs:
        backend.synchronize(keywords["out"])
        for values, overran in (out.read() for out in outs):
            outcome.outputs.append(values)
            outcome.overran |= overran
    else:
        results = result if isinstance(result, tuple | list) and len(spec.outputs) > 1 else [result]
        if len(results) != len(spec.outputs):
            return Outcome(failure="result", detail=f"returned {len(results)} of {len(spec.outputs)} outputs")
        try:
            outcome.outputs = [backend.to_numpy(output) for output in results]
        except TypeError as error:
            return Outcome(failure="result", detail=str(error))
        if any(output.dtype.hasobject for output in outcome.outputs):
            return Outcome(failure="result", detail="returned an array of Python objects")
    outcome.changed = next((i for i, x in staged.items() if x not in outs and x.changed()), None)
    return outcome


def _still_works(backend: Backend) -> bool:
    """After an illegal access, a CUDA context fails every later call."""
    try:
        backend.to_numpy(backend.asarray(np.zeros(1, np.float32)))
    except Exception:
        return False
    return True
