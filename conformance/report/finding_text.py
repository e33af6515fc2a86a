"""A finding as plain text, for terminals, test failures and reports."""

from collections.abc import Sequence

from conformance.report.results import Finding, Result


def describe_finding(result: Result, finding: Finding) -> str:
    lines = [f"{result.op} {result.dtype} on {result.backend} [{finding.rule}]: {finding.message}"]
    lines += finding.operands
    if finding.got is not None:
        lines.append(f"at index {finding.index}: got {finding.got}, wanted {finding.wanted}")
    if finding.depends_on:
        lines.append(f"fails {'; '.join(finding.depends_on)}")
    if others := [f"{covered.rule} on {covered.inputs} inputs" for covered in finding.covers[1:]]:
        lines.append(f"the same cause explains: {', '.join(others)}")
    if finding.intermittent:
        lines.append("intermittent: it did not come back on every retry, so this is the first output, not shrunk")
    if finding.known:
        lines.append(f"known: {finding.known}")
    if finding.replay:
        lines.append(f"replay: {finding.replay}")
    return "\n    ".join(lines)


def describe_result(result: Result) -> str:
    return "\n\n".join(describe_finding(result, finding) for finding in result.findings if not finding.known)


def grouped_findings(results: Sequence[Result], *, known: bool) -> list[tuple[Result, Finding, list[str]]]:
    """Each finding once, in the commonest dtype that has it, with the other dtypes in which it recurs."""
    groups: dict[tuple[str | None, ...], list[tuple[Result, Finding]]] = {}
    for result in results:
        for finding in result.findings:
            if known or finding.known is None:
                key = (result.backend, result.op, finding.rule, finding.inputs, finding.known, *finding.needs)
                groups.setdefault(key, []).append((result, finding))
    shown = []
    for members in groups.values():
        result, finding = min(members, key=lambda member: member[0].dtype not in ("float32", "int32"))
        shown.append((result, finding, list(dict.fromkeys(r.dtype for r, _ in members if r.dtype != result.dtype))))
    return shown
