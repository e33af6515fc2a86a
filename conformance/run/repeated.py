"""The part of a large check that runs in the kernel's process."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.cases.job import Outcome
from conformance.cases.layout import PLAIN, geometry
from conformance.protocol import Backend
from conformance.run.call import failed
from conformance.run.host import Host
from conformance.spec.axes import Params

_MOST_ROWS = 8
_ROWS_AT_ONCE = 64


class RepeatedJob(NamedTuple):
    op: str
    rows: Sequence[Any]
    """One row of each operand that is repeated, and all of any other."""
    repeated: Sequence[bool]
    params: Params
    repeats: int
    reverse: bool
    """The first operand's rows are walked backwards, so that the layout is not one contiguous run."""


def perform_repeated(host: Host, job: RepeatedJob) -> list[Outcome]:
    """The first row of the result, and a few rows that differ from it."""
    try:
        return _telling_rows(host.backend, host.kernel(job.op), job)
    except MemoryError as error:
        return [Outcome(failure="unsupported", detail=str(error))]
    except Exception as error:
        return [failed(host.backend, error)]


def _telling_rows(backend: Backend, kernel: Any, job: RepeatedJob) -> list[Outcome]:
    operands = []
    for position, (row, repeats) in enumerate(zip(job.rows, job.repeated, strict=False)):
        if not repeats:
            operands.append(None if row is None else backend.asarray(row.copy()))
            continue
        buffer, backwards = backend.asarray(np.tile(row.ravel(), job.repeats)), job.reverse and not position
        step, offset = (-row.size, (job.repeats - 1) * row.size) if backwards else (row.size, 0)
        strides = (step, *geometry(PLAIN, row.shape)[0][1:])
        operands.append(backend.as_strided(buffer, (job.repeats, *row.shape[1:]), strides, offset))
    with np.errstate(all="ignore"):
        result = kernel(*operands, **job.params)
    outputs = [backend.to_numpy(output) for output in (result if isinstance(result, tuple) else [result])]
    if any(output.shape[:1] != (job.repeats,) for output in outputs):
        return [Outcome(failure="result", detail=f"the result has shape {outputs[0].shape}")]
    picked = {0, job.repeats - 1}
    for output in outputs:
        first = output[:1].tobytes() * _ROWS_AT_ONCE
        for start in range(0, job.repeats, _ROWS_AT_ONCE):
            block = output[start : start + _ROWS_AT_ONCE]
            if len(picked) < _MOST_ROWS and not first.startswith(block.tobytes()):
                picked.add(start + next(i for i, row in enumerate(block) if not first.startswith(row.tobytes())))
    return [Outcome([output[row : row + 1].copy() for output in outputs]) for row in sorted(picked)]
