"""A loaded backend, answering the harness's questions in the process that holds it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Protocol

from conformance.protocol import Backend, Support, backend_names, load_backend
from conformance.run.call import Job, Outcome, failed, perform
from conformance.run.repeated import RepeatedJob, perform_repeated
from conformance.spec.catalogue import Catalogue
from conformance.user_kernels import UserKernels


@dataclass(frozen=True)
class Description:
    details: Mapping[str, str]
    dialect: str | None
    ignored: tuple[str, ...]
    """A user's public names that match no op."""
    variants: Mapping[str, str]
    """The other names of the backend, such as `opencl:0.1`, each with its device."""


class Caller(Protocol):
    """A backend, in this process or in another."""

    def describe(self) -> Description: ...
    def support(self, op: str) -> Support | None: ...
    def script(self, op: str) -> str | None: ...
    def call(self, job: Job, timeout: float) -> Outcome: ...
    def call_repeated(self, job: RepeatedJob, timeout: float) -> list[Outcome]: ...
    def restart(self) -> None: ...


def open_backend(name: str, catalogue: Catalogue) -> Backend:
    """An installed backend, or else a user's file or module."""
    if name.partition(":")[0].lower() not in backend_names():
        is_path = name.endswith(".py") or len(Path(name).parts) > 1
        top = name.partition(".")[0]
        if is_path or (
            top.isidentifier() and (PathFinder.find_spec(top) or PathFinder.find_spec(top, ["."]))
        ):
            return UserKernels.load(name, catalogue)
    return load_backend(name)


class Host:
    def __init__(self, backend: Backend, catalogue: Catalogue) -> None:
        self.backend, self._catalogue = backend, catalogue
        self._kernels: dict[str, Any] = {}

    def describe(self) -> Description:
        ignored = tuple(getattr(self.backend, "__dict__", {}).get("ignored", ()))
        variants = getattr(type(self.backend), "variants", dict)()
        return Description(dict(self.backend.describe()), self.backend.dialect, ignored, variants)

    def support(self, op: str) -> Support | None:
        return self.backend.support(self._catalogue[op])

    def script(self, op: str) -> str | None:
        """Python source that defines `run`, if the backend can write it."""
        try:
            return self.backend.script(self._catalogue[op])  # type: ignore[attr-defined]
        except (AttributeError, NotImplementedError):
            return None

    def call(self, job: Job, timeout: float) -> Outcome:
        """The time limit is for the caller to enforce."""
        spec, start = self._catalogue[job.op], time.monotonic()
        if job.op not in self._kernels:
            self._kernels[job.op] = self.backend.kernel(spec)
        outcome = perform(self.backend, spec, self._kernels[job.op], job)
        outcome.seconds = time.monotonic() - start
        return outcome

    def call_repeated(self, job: RepeatedJob, timeout: float) -> list[Outcome]:
        try:
            return perform_repeated(self.backend, self.backend.kernel(self._catalogue[job.op]), job)
        except MemoryError as error:
            return [Outcome(failure="unsupported", detail=str(error))]
        except Exception as error:
            return [failed(self.backend, error)]

    def restart(self) -> None:
        """Nothing here outlives a call."""
