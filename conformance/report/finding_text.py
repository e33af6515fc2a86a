"""A finding as plain text, for terminals, test failures and reports."""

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
        lines.append(
            "intermittent: it did not come back on every retry, so this is the first output, not shrunk"
        )
    if finding.known:
        lines.append(f"known: {finding.known}")
    if finding.replay:
        lines.append(f"replay: {finding.replay}")
    return "\n    ".join(lines)


def describe_result(result: Result) -> str:
    return "\n\n".join(describe_finding(result, finding) for finding in result.findings if not finding.known)
