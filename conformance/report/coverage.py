"""What a verdict covers: the kernel's contract, and the cases that were refused or left out."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from conformance.report.results import Result

_MANY_REFUSED = 0.25
"""Each refused case has been replaced by another, so a kernel that takes half of the cover refuses a third in all."""
_MOST_NAMED = 6


def caveat(result: Result) -> str:
    """What a table's cell adds to a verdict that rests on only part of the cover."""
    notes = [f"{result.skipped:,} of {result.skipped + result.cases:,} refused"] * (
        result.refused_share >= _MANY_REFUSED
    )
    notes += [f"{sum(result.left_out.values()):,} left out"] * bool(result.left_out)
    return f" ({', '.join(notes)})" if notes and result.status != "unsupported" else ""


def contract_text(contract: dict[str, Any]) -> str:
    return json.dumps(contract, ensure_ascii=False) if contract else "none"


def _some(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)


def coverage_notes(results: Sequence[Result]) -> Iterator[str]:
    """Of one backend's results. Ops of which the same is to be said share a line."""
    ops: dict[str, list[str]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    for result in results:
        notes = [f"checked only within its contract, {contract_text(result.contract)}"] * bool(result.contract)
        notes += [result.note] * result.large_skipped
        if result.status != "unsupported":
            notes += [f"not tried at --shape {text}, which it does not take" for text in result.shapes_not_tried]
            notes += [f"refused many cases: {result.note}"] * (caveat(result).count("refused") > result.large_skipped)
        for note in notes:
            ops[note].append(result.op)
        left_out.update(result.left_out)
    yield from (f"{_some(names)}: {note}" for note, names in ops.items())
    if left_out:
        sections = ", ".join(f"{section} {count:,}" for section, count in left_out.most_common())
        yield f"{_some([x.op for x in results if x.left_out])}: cases left out for lack of time or memory: {sections}"
