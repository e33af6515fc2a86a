"""Stored results as Markdown, CSV and JUnit XML. Text from a kernel or a spec stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from tabulate import tabulate

from conformance.report import tables
from conformance.report.finding_text import describe_finding, describe_result, grouped_findings
from conformance.report.results import Results, Run, Timing

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_RESULT_COLUMNS = ("backend", "op", "dtype", "status", "max_ulp", "bound", "cases", "elements")
_SWEEP_COLUMNS = ("incorrectly_rounded", "over_bound", "special_mismatches")


def run_facts(run: Run) -> dict[str, str]:
    facts = {
        "command": run.command,
        "seed": str(run.seed),
        "profile": run.profile,
        "versions": tables.details_text(run.versions),
    }
    facts |= {f"backend {name}": tables.details_text(details) for name, details in run.backends.items()}
    if run.shard:
        facts["shard"] = f"{run.shard[0]}/{run.shard[1]}"
    return facts if run.complete else facts | {"incomplete": "the run did not finish"}


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: tables.Table) -> str:
    rows = [[_plain(cell) for cell in row] for row in table[1]]
    return re.sub(
        r"-{4,}",
        "---",
        re.sub(" {2,}", " ", tabulate(rows, list(map(_plain, table[0])), "github", disable_numparse=True)),
    )


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _markdown_parts(stored: Results) -> Iterator[str]:
    yield f"## {stored.run.kind.title()}: {_plain(', '.join(stored.run.backends))}"
    yield "\n".join(f"- {_plain(name)}: {_plain(value)}" for name, value in run_facts(stored.run).items())
    if stored.timings:
        yield _markdown_table(tables.timing_table(stored.timings))
    if stored.results:
        yield tables.tally(stored.results) + "."
        yield _markdown_table((tables.sweep_table if stored.run.kind == "sweep" else tables.matrix)(stored.results))
    if differences := dict.fromkeys(
        f"- {_plain(r.backend)}: {_plain(text)}" for r in stored.results for text in r.dialect
    ):
        yield "### Documented differences\n\n" + "\n".join(differences)
    if groups := grouped_findings(stored.results, known=True):
        yield "### Findings"
    for result, finding, others in groups:
        yield _fenced(describe_finding(result, finding) + f"\n    also in: {', '.join(others)}" * bool(others))


def as_markdown(runs: Sequence[Results]) -> str:
    return "\n\n".join(["# Kernel conformance", *(part for stored in runs for part in _markdown_parts(stored))]) + "\n"


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value


def as_csv(runs: Sequence[Results]) -> str:
    rows = []
    for stored in runs:
        run = stored.run
        records: list[dict[str, Any]] = [timing.model_dump() for timing in stored.timings]
        for result in stored.results:
            record = {name: getattr(result, name) for name in _RESULT_COLUMNS}
            if result.sweep:
                record |= {name: getattr(result.sweep, name) for name in _SWEEP_COLUMNS} | {
                    "worst_input": "at " + ", ".join(result.sweep.worst_input)
                }
            records.append(
                record | {"findings": "; ".join(f"{finding.rule}: {finding.message}" for finding in result.findings)}
            )
        facts = {
            "seed": run.seed,
            "profile": run.profile,
            "versions": tables.details_text(run.versions),
            "command": run.command,
        }
        rows += [
            {
                "kind": run.kind,
                **record,
                "device": tables.details_text(run.backends.get(record["backend"], {})),
                **facts,
            }
            for record in records
        ]
    order = (
        "kind",
        *_RESULT_COLUMNS,
        *_SWEEP_COLUMNS,
        "worst_input",
        "findings",
        *Timing.model_fields,
        "device",
        "seed",
        "profile",
        "versions",
        "command",
    )
    text = io.StringIO()
    writer = csv.DictWriter(text, [name for name in dict.fromkeys(order) if any(name in row for row in rows)])
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def as_junit(runs: Sequence[Results]) -> str:
    root = ElementTree.Element("testsuites")

    def add(parent: ElementTree.Element, tag: str, **attributes: Any) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})

    for stored in (stored for stored in runs if stored.results):
        tags = [
            {"fail": "failure", "crash": "error", "timeout": "error", "pass": ""}.get(r.status, "skipped")
            for r in stored.results
        ]
        counts = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
        suite = add(root, "testsuite", name=f"conformance {stored.run.kind}", tests=len(tags), **counts)
        properties = add(suite, "properties")
        for name, value in run_facts(stored.run).items():
            add(properties, "property", name=name, value=value)
        for result, tag in zip(stored.results, tags, strict=True):
            case = add(suite, "testcase", classname=result.backend, name=f"{result.op}[{result.dtype}]")
            if tag:
                message = "; ".join(finding.known or finding.message for finding in result.findings) or result.status
                add(case, tag, message=message).text = describe_result(result)
    ElementTree.indent(root)
    # XML cannot hold control characters, even escaped.
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
