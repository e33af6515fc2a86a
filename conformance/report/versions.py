"""Tells whether two parts of a run had the same kernels."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path


def changed_source(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    """The name of a file of which they loaded different versions. Each has digests by path.

    Another checkout has other folders, and another part may load other files, so only names that both have count.
    """
    for path in sorted(first.keys() & second.keys()):
        if first[path] != second[path]:
            return Path(path).name
    ours, theirs = _by_name(first), _by_name(second)
    shared = sorted(ours.keys() & theirs.keys())
    return next((name for name in shared if not (ours[name] <= theirs[name] or ours[name] >= theirs[name])), None)


def _by_name(sources: Mapping[str, str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for path, digest in sources.items():
        found[Path(path).name].add(digest)
    return found
