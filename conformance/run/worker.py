"""A backend in a process of its own, which is started again after a crash or a hang."""

import math
import multiprocessing
import os
import signal
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

import psutil

from conformance.errors import UsageError
from conformance.protocol import Support
from conformance.run.call import Job, Outcome
from conformance.run.host import Description, Host, open_backend
from conformance.run.repeated import RepeatedJob
from conformance.spec.catalogue import catalogue

START_TIMEOUT = 120
MEMORY_LIMIT = min(8 << 30, psutil.virtual_memory().total // 3)
RECYCLE_ABOVE = 1200 << 20
"""Compilers keep what they have built, so a worker that has grown past this is replaced between ops."""

# A fork server has the imports done, and has never loaded gmpy2, which would turn SIGFPE into its own abort.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


class _Died(Exception):
    """The arguments are the failure and its detail."""


class Worker:
    def __init__(self, backend: str, spec_folders: tuple[Path, ...] = ()) -> None:
        self._backend, self._folders = backend, spec_folders
        self._process: Any = None
        self._description: Description | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)

    def describe(self) -> Description:
        self._description = self._description or self._ask("describe")
        return self._description

    def support(self, op: str) -> Support | None:
        if self._process is not None and self._memory() > RECYCLE_ABOVE + self._memory_at_start:
            self.restart()
        return self._ask("support", op)

    def script(self, op: str) -> str | None:
        return self._ask("script", op)

    def call(self, job: Job, timeout: float) -> Outcome:
        self._start()
        try:
            outcome: Outcome = self._exchange(("call", job, timeout), timeout)
        except _Died as died:
            return Outcome(failure=died.args[0], detail=died.args[1])
        if outcome.failure == "crash":
            self.restart()
        return outcome

    def call_repeated(self, job: RepeatedJob, timeout: float) -> list[Outcome]:
        self._start()
        try:
            return self._exchange(("call_repeated", job, timeout), timeout, math.inf)
        except _Died as died:
            return [Outcome(failure=died.args[0], detail=died.args[1])]

    def restart(self) -> None:
        """Stop the process and whatever it started. The next question starts another."""
        if self._process is not None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _ask(self, *question: Any) -> Any:
        self._start()
        try:
            return self._exchange(question, START_TIMEOUT)
        except _Died as died:
            raise UsageError(f"{self._backend}: {died.args[1]}") from None

    def _start(self) -> None:
        if self._process is None:
            self._pipe, theirs = _CONTEXT.Pipe()
            self._process = _CONTEXT.Process(target=_serve, args=(theirs, dict(os.environ)))
            self._process.start()
            send_handle(self._pipe, self._log.fileno(), self._process.pid)
            theirs.close()
            try:
                self._exchange((self._backend, self._folders), START_TIMEOUT)
            except _Died as died:
                raise UsageError(f"{self._backend} could not be loaded: {died.args[1]}") from None
            self._memory_at_start = min(self._memory(), 400 << 20)

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    def _exchange(self, message: tuple[Any, ...], timeout: float, memory_limit: float = MEMORY_LIMIT) -> Any:
        try:
            self._pipe.send(message)
            deadline = time.monotonic() + timeout
            while not self._pipe.poll(min(timeout, 0.05)):
                if time.monotonic() > deadline:
                    raise _Died("timeout", f"no answer in {timeout:g} s")
                if self._memory() > memory_limit:
                    raise _Died("crash", f"it took more than {MEMORY_LIMIT >> 20} MiB of memory")
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(5)
            cause = self._cause_of_death()
            self.restart()
            raise _Died("crash", cause) from None
        except BaseException:
            self.restart()
            raise
        if isinstance(answer, UsageError):
            self.restart()
            raise answer
        return answer

    def _cause_of_death(self) -> str:
        code = self._process.exitcode or 0
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        ending = os.pread(self._log.fileno(), 300, max(os.fstat(self._log.fileno()).st_size - 300, 0))
        last = ending.decode(errors="replace").strip().splitlines()[-1:]
        return f"the process {cause}" + "".join(f"; it last printed {line!r}" for line in last)


def _serve(pipe: Connection, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.clear()
    os.environ.update(environment)
    # What a kernel prints must not mix with the report. Its last line may explain a crash.
    output = recv_handle(pipe)
    for stream in (1, 2):
        os.dup2(output, stream)
    with suppress(EOFError, ConnectionError):
        name, folders = pipe.recv()
        try:
            host = Host(open_backend(name, catalogue(*folders)), catalogue(*folders))
        except UsageError as error:
            pipe.send(type(error)(str(error)))
            return
        pipe.send(None)
        while True:
            method, *arguments = pipe.recv()
            os.ftruncate(output, os.lseek(output, 0, os.SEEK_SET))
            # Ends a kernel that hangs after the harness itself has been killed.
            signal.alarm(min(math.ceil(arguments[-1]) + 10, 10**6) if method.startswith("call") else 0)
            answer = getattr(host, method)(*arguments)
            signal.alarm(0)
            pipe.send(answer)
