"""Stored results as JUnit XML."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from conformance.report.finding_text import describe_result
from conformance.report.results import Results
from conformance.report.tables import run_facts

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"fail": "failure", "crash": "error", "timeout": "error", "pass": ""}


def as_junit(runs: Sequence[Results]) -> str:
    root = ElementTree.Element("testsuites")
    for stored in runs:
        if stored.results:
            _add_suite(root, stored)
    ElementTree.indent(root)
    # XML cannot hold control characters, even escaped.
    text = _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _add(parent: ElementTree.Element, tag: str, **attributes: Any) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def _add_suite(root: ElementTree.Element, stored: Results) -> None:
    tags = [_TAGS.get(result.status, "skipped") for result in stored.results]
    counts = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
    suite = _add(root, "testsuite", name=f"conformance {stored.run.kind}", tests=len(tags), **counts)
    properties = _add(suite, "properties")
    for name, value in run_facts(stored.run).items():
        _add(properties, "property", name=name, value=value)
    for result, tag in zip(stored.results, tags, strict=True):
        case = _add(suite, "testcase", classname=result.backend, name=f"{result.op}[{result.dtype}]")
        if tag:
            message = "; ".join(finding.known or finding.message for finding in result.findings) or result.status
            _add(case, tag, message=message).text = describe_result(result)
