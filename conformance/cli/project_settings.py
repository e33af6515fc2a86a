"""Defaults for options, from `[tool.conformance]` in the nearest pyproject.toml."""

import tomllib
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from conformance.errors import UsageError, unknown
from conformance.spec.fields import Float, OneOrMore, Record


class ProjectSettings(Record):
    backend: OneOrMore[str] = ()
    op: OneOrMore[str] = ()
    dtype: OneOrMore[str] = ()
    specs: OneOrMore[str] = ()
    known: OneOrMore[str] = ()
    profile: str = "default"
    seed: int = 0
    timeout: Float = 0
    jobs: int = 0
    quick: bool = False


def project_settings() -> dict[str, Any]:
    """The settings that the file gives. Its paths are relative to it."""
    path = next((p for folder in (Path.cwd(), *Path.cwd().parents) if (p := folder / "pyproject.toml").is_file()), None)
    if path is None:
        return {}
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text).get("tool", {}).get("conformance", {})
        settings = ProjectSettings.model_validate(table).model_dump(exclude_unset=True)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else "conformance"
        line = next((n for n, row in enumerate(text.splitlines(), 1) if row.strip().strip("\"'").startswith(key)), 1)
        problem = (
            unknown("setting", key, ProjectSettings.model_fields)
            if first["type"] == "extra_forbidden"
            else f"{key}: {first['msg']}"
        )
        raise UsageError(f"{path}:{line}: [tool.conformance]: {problem}") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None

    def located(name: str) -> str:
        return str(
            (path.parent / name).relative_to(Path.cwd())
            if path.parent == Path.cwd() and not Path(name).is_absolute()
            else path.parent / name
        )

    for key in settings.keys() & {"specs", "known", "backend"}:
        settings[key] = [located(name) if key != "backend" or name.endswith(".py") else name for name in settings[key]]
    if settings.get("profile", "").endswith((".yaml", ".yml")):
        settings["profile"] = located(settings["profile"])
    return settings


def defaults_from_pyproject(context: click.Context) -> dict[str, Any]:
    settings = project_settings()
    everything = context.invoked_subcommand in ("check", "sweep", "bench")
    return {str(context.invoked_subcommand): settings if everything else {"specs": settings.get("specs", ())}}
