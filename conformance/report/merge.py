"""Joins the shards of one run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from conformance.errors import UsageError
from conformance.report.results import Result, Results
from conformance.sweep.tally import merged


def merge_shards(paths: Sequence[Path]) -> Results:
    """Raises UsageError unless the files are all the shards of one run, once each."""
    shards = [Results.read(path) for path in paths]
    first = shards[0].run
    for path, shard in zip(paths, shards, strict=True):
        run = shard.run
        if run.shard is None or first.shard is None:
            raise UsageError(f"{path}: not a shard: it was run without --shard")
        if not run.complete:
            raise UsageError(f"{path}: this shard was interrupted")
        for field in ("kind", "seed", "profile", "plan"):
            if getattr(run, field) != getattr(first, field):
                what = "backends, ops, dtypes, settings or release" if field == "plan" else field
                raise UsageError(f"{path}: mismatched: it differs from {paths[0]} in its {what}")
        if run.shard[1] != first.shard[1]:
            raise UsageError(
                f"{path}: mismatched: it is one of {run.shard[1]} shards, and {paths[0]} one of {first.shard[1]}"
            )
    assert first.shard is not None
    seen, count = Counter(shard.run.shard[0] for shard in shards if shard.run.shard), first.shard[1]
    if repeated := [index for index, times in seen.items() if times > 1]:
        raise UsageError(f"shard {repeated[0]}/{count} is repeated")
    if len(seen) != count:
        raise UsageError(f"shard {next(i for i in range(1, count + 1) if i not in seen)}/{count} is missing")
    parts: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for shard in shards:
        for result in shard.results:
            parts[result.key].append(result)
    run = first.model_copy(update={"shard": None})
    for name, details in run.backends.items():
        for key in details:
            details[key] = "; ".join(sorted({shard.run.backends.get(name, {}).get(key, "") for shard in shards}))
    return Results(run=run, results=run.in_order(map(merged, parts.values())))
