"""What `check` and `bench` do for kernels with a PyTorch reference."""

from collections.abc import Sequence
from pathlib import Path

from conformance.cli.terminal import say
from conformance.pairs import sources
from conformance.pairs.terms import Pairing, Source
from conformance.report.results import Result, Run
from conformance.report.tables import details_text


def of_tasks(reference: Path, backends: Sequence[str], ops: Sequence[str], dtypes: Sequence[str]) -> list[Pairing]:
    pairings, remarks = sources.of_tasks(reference, backends, ops, dtypes)
    for remark in remarks:
        say(f"left out: {remark}", error=True)
    return pairings


def describe(run: Run, pairings: Sequence[Pairing], results: Sequence[Result]) -> None:
    """Adds the pairs to a run. Their device is known only once they have been loaded."""
    run.ops = list(dict.fromkeys([*run.ops, *(pairing.source.name for pairing in pairings)]))
    for backend in dict.fromkeys(pairing.backend for pairing in pairings):
        details = next((result.details for result in results if result.backend == backend and result.details), {})
        run.backends[backend] = run.backends.get(backend, {}) | details
        if details:
            say(f"{backend}, against PyTorch: {details_text(details)}\n")


def options_for(source: Source) -> list[str]:
    """Those that pick this pair alone."""
    words = ["--reference", source.reference] if source.reference else ["--op", source.name]
    return [*words, "--backend", source.backend, *(["--dtype", source.dtype] if source.dtype else [])]
