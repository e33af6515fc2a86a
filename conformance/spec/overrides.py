"""Profiles and dialects: data that changes what a spec demands."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from conformance.errors import UsageError, unknown
from conformance.spec.catalogue import SPECS
from conformance.spec.consistency import checked_spec
from conformance.spec.dtypes import KINDS, DType
from conformance.spec.fields import DTypeName, Identifier, OneOrMore, PerDType, Record, expand, pick
from conformance.spec.model import EXACT, Bound, Spec
from conformance.spec.yaml_file import YamlFile


class Profile(Record):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    summary: str = ""
    max_bound: Bound | None = None
    """Caps the bounds of real elementwise ops."""
    min_bound: PerDType[Bound] = Field(default_factory=dict)
    """Raises every bound that is not `exact`."""
    flush_to_zero: bool = False
    signed_zeros: bool = True


class Difference(Record):
    """One documented way in which a library departs from the specs."""

    ops: OneOrMore[Identifier] = ()
    """Left out, every op."""
    dtypes: OneOrMore[DTypeName] = ("all",)
    says: str
    source: str
    flush_to_zero: bool = False
    spec: dict[str, Any] = Field(default_factory=dict)
    """Fields that replace the spec's. Edge cases are put before the spec's own, unless `reference` is given."""


class Dialect(Record):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    differences: tuple[Difference, ...]


@dataclass(frozen=True)
class Rules:
    """What one op in one dtype is held to."""

    spec: Spec
    dtype: DType
    profile: Profile
    flush_to_zero: bool = False
    differences: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.spec, self.dtype))

    @cached_property
    def bound(self) -> float:
        return self.adjust(pick(self.spec.bound, self.dtype) or EXACT)

    @cached_property
    def states_bound(self) -> bool:
        return pick(self.spec.bound, self.dtype) is not None

    def adjust(self, bound: float) -> float:
        """A bound of the spec, under the profile."""
        if bound == EXACT:
            return bound
        if self.profile.max_bound and self.spec.elementwise and KINDS[self.dtype] == "float":
            bound = min(bound, self.profile.max_bound)
        return max(bound, pick(self.profile.min_bound, self.dtype) or EXACT)


@cache
def rules_for(spec: Spec, dtype: DType, profile: str = "default", dialect: str | None = None) -> Rules:
    chosen, said = load_profile(profile), []
    flush = chosen.flush_to_zero
    if dialect is not None:
        file = _file("dialect", dialect)
        for index, difference in enumerate(load_dialect(dialect).differences):
            if spec.name in (difference.ops or [spec.name]) and dtype in expand(difference.dtypes):
                said.append(difference.says)
                flush |= difference.flush_to_zero
                if difference.spec:
                    fields = _overridden(spec, dtype, difference.spec)
                    spec = checked_spec(file, fields, ["differences", index, "spec"])
    return Rules(spec, dtype, chosen, flush, tuple(said))


@cache
def load_profile(name: str) -> Profile:
    return _file("profile", name).validate(Profile)


@cache
def load_dialect(name: str) -> Dialect:
    return _file("dialect", name).validate(Dialect)


def _overridden(spec: Spec, dtype: DType, changes: dict[str, Any]) -> dict[str, Any]:
    fields = spec.model_dump(exclude_unset=True, by_alias=True)
    # The spec's edge cases and examples were written for its own reference and result dtype.
    inherited = () if "reference" in changes else fields.get("edge_cases", ())
    merged: dict[str, Any] = {"edge_cases": [*changes.get("edge_cases", ()), *inherited]}
    if not spec.elementwise:
        # The formulas of an op with axes need the names and the axes that a dialect does not mention.
        named = [key for key in ("let", "params") if isinstance(changes.get(key), dict)]
        merged |= {key: fields.get(key, {}) | changes[key] for key in named}
        if isinstance(inputs := changes.get("inputs"), list):
            given = [x if isinstance(x, dict) else {"name": x} for x in inputs]
            merged["inputs"] = [ours | theirs for ours, theirs in zip(fields["inputs"], given, strict=False)]
    return fields | {"dtypes": [dtype.name], "examples": ()} | changes | merged


@cache
def _file(kind: str, name: str) -> YamlFile:
    built_in = {path.stem: path for path in (SPECS / f"{kind}s").glob("*.yaml")}
    if name.lower() in built_in:
        return YamlFile(built_in[name.lower()])
    if Path(name).suffix in (".yaml", ".yml"):
        return YamlFile(Path(name))
    raise UsageError(f"{unknown(kind, name, built_in)} (or give a .yaml file)")
