"""Writes docs/ops.md and specs/schema.json from the specs. Run it from the repository's root."""

import json
from itertools import groupby
from pathlib import Path

from conformance.report.op_reference import describe_op
from conformance.spec.catalogue import catalogue
from conformance.spec.model import Spec

INTRODUCTION = """# Op reference

Written by `python scripts/write_reference.py` from the files in `specs/`. [Writing a spec](specs.md) explains the
formulas, and [How verdicts are reached](verdicts.md) the bounds."""


def files() -> dict[Path, str]:
    ops = catalogue()
    folders = [(name, list(specs)) for name, specs in groupby(ops, lambda spec: ops.paths[spec.name].parent.name)]
    index = [f"- {name.title()}: " + ", ".join(f"[{s.name}](#{s.name})" for s in specs) for name, specs in folders]
    parts = [INTRODUCTION, "\n".join(index)]
    for name, specs in folders:
        parts += [f"## {name.title()} ops", *(f"### {spec.name}\n\n{describe_op(spec)}" for spec in specs)]
    schema = json.dumps(_as_written(Spec.model_json_schema()), indent=1)
    return {Path("docs/ops.md"): "\n\n".join(parts) + "\n", Path("specs/schema.json"): schema + "\n"}


def _as_written(schema):
    """To an editor's YAML parser a formula may be a number or a bool, and a number such as 1e-8 a string."""
    if isinstance(schema, list):
        return [_as_written(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") in ("string", "number") and "enum" not in schema:
        return (
            schema | {"type": ["string", "number", "boolean"]}
            if "default" not in schema
            else {"title": schema.get("title", "")}
        )
    return {key: _as_written(value) for key, value in schema.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
