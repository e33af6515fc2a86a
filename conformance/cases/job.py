"""A case as it is sent to a backend's process, and what comes back. That process loads this, so it has no oracle."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from conformance.cases.case import Case
from conformance.cases.layout import Layout, Placed, poisoned
from conformance.spec.axes import Params
from conformance.spec.dtypes import Array
from conformance.spec.model import Spec
from conformance.spec.signature import Signature


@dataclass
class Job:
    op: str
    operands: Sequence[Any]
    """Each is Placed, or a Python scalar."""
    params: Params
    outs: Sequence[Placed | int]
    """An integer is the operand to pass again."""

    @cached_property
    def pickled(self) -> bytes:
        """Kept, since each backend gets the same job."""
        return pickle.dumps(self, pickle.HIGHEST_PROTOCOL)


@dataclass
class Outcome:
    outputs: list[Array] = field(default_factory=list)
    failure: str | None = None
    """Why there are no outputs: unsupported, raised, result, crash or timeout."""
    detail: str = ""
    changed: int | None = None
    """An operand that the kernel wrote to."""
    overran: bool = False
    copied: list[int] = field(default_factory=list)
    """The operands whose strides the backend cannot hold, and which it was given contiguous."""
    seconds: float = 0


@dataclass(frozen=True)
class Runner:
    """The part of a finding's script that the backend writes."""

    source: str
    """Python that defines `run`."""
    converts_arrays: bool
    """Whether the kernel gets other arrays than `run` does."""


def job_for(case: Case, spec: Spec, signature: Signature | None) -> Job:
    outs: list[Placed | int] = []
    if case.out is not None and signature is not None:
        layout = case.out if isinstance(case.out, Layout) else Layout()
        outs = [
            poisoned(shape, dtype, layout.for_rank(len(shape)))
            for shape, dtype in zip(signature.shapes, signature.result_dtypes, strict=True)
        ]
        if isinstance(case.out, int):
            outs[0] = case.out
    return Job(spec.name, [x.argument if x.python else x.placed for x in case.operands], case.params, outs)
