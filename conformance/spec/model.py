"""The model of a spec file. docs/specs.md describes each field."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conformance.spec.dtypes import DTYPES, DType, is_inexact
from conformance.spec.families import FAMILIES, Form
from conformance.spec.fields import (
    DTypeName,
    Formula,
    Identifier,
    OneOrMore,
    PerDType,
    Record,
    expand,
    pick,
    read_number,
)
from conformance.spec.params import Param
from conformance.spec.quantization import QUANTIZED_DTYPES, Quantization, quantization_params, quantizations

EXACT = 0.5
"""The bound of a correctly rounded result. Ties go to even, so it is judged by equality."""
MAX_CHOICES = 4


def _read_bound(value: Any) -> Any:
    return EXACT if value == "exact" else read_number(value)


def _family(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError(f"{name!r} is not a family: choose from {', '.join(FAMILIES)}")
    return name


def _result_rule(rule: str) -> str:
    if rule not in (*_RESULT_RULES, *DTYPES):
        raise ValueError(f"{rule!r} is neither a dtype nor one of {', '.join(_RESULT_RULES)}")
    return rule


_RESULT_RULES = ("same", "real", "wide", "param")
Bound = Annotated[float, Field(ge=EXACT, allow_inf_nan=False), BeforeValidator(_read_bound)]


class Input(Record):
    name: Identifier
    dtype: Annotated[str, AfterValidator(_result_rule)] | None = None
    """Fixed, whatever the other operands are; it then takes no part in promotion."""
    optional: bool = False
    domain: PerDType[tuple[Formula, Formula]] = Field(default_factory=dict)
    """Where values are drawn densely. Values outside it are still tried."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, fields: Any) -> Any:
        return {"name": fields} if isinstance(fields, str) else fields


class EdgeCase(Record):
    """Inputs picked by `at` or `when`, and what holds there in place of the reference and its bound."""

    at: OneOrMore[Formula] = ()
    when: Formula | None = None
    gives: OneOrMore[Formula] = ()
    one_of: Annotated[tuple[OneOrMore[Formula], ...], Field(max_length=MAX_CHOICES)] = ()
    undefined: bool = False
    any_sign: Literal["real", "imag", "both"] | None = None
    bound: Bound | None = None
    dtypes: OneOrMore[DTypeName] = ("all",)
    outputs: OneOrMore[Identifier] = ()
    params: dict[Identifier, Any] = Field(default_factory=dict)
    note: str = ""

    @model_validator(mode="after")
    def _check_form(self) -> "EdgeCase":
        if bool(self.at) == bool(self.when):
            raise ValueError("an edge case has either `at` or `when`")
        outcomes = (self.gives, self.one_of, self.undefined, self.any_sign, self.bound)
        if sum(map(bool, outcomes)) != 1:
            raise ValueError("an edge case has one of `gives`, `one_of`, `undefined`, `any_sign` and `bound`")
        return self


class Call(Record):
    inputs: tuple[Any, ...]
    """For each operand, nested lists of formulas."""
    params: dict[Identifier, Any] = Field(default_factory=dict)


class Example(Call):
    """A whole call with its result, for the families whose results span several inputs."""

    gives: Any
    dtypes: OneOrMore[DTypeName] = ("all",)
    note: str = ""


class Spec(Record):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    name: Identifier
    family: Annotated[str, AfterValidator(_family)] = "elementwise"
    summary: str = ""
    aliases: OneOrMore[Identifier] = ()
    inputs: Annotated[OneOrMore[Input], Field(min_length=1, max_length=8)] = (Input(name="x"),)
    outputs: Annotated[OneOrMore[Identifier], Field(min_length=1, max_length=4)] = ("y",)
    params: dict[Identifier, Param] = Field(default_factory=dict)
    dtypes: Annotated[OneOrMore[DTypeName], Field(min_length=1)]
    result: PerDType[OneOrMore[Annotated[str, AfterValidator(_result_rule)]]] = Field(default={"all": ("same",)})
    """One rule, or one for each output."""
    quantized: OneOrMore[Identifier] = ()
    """The inputs and the output that have a scale and a zero point. Formulas are about their real values."""
    reference: PerDType[OneOrMore[Formula]]
    rounded: OneOrMore[Formula] = ()
    """For each output, the integer that the reference's real `value` becomes."""
    exact_when: Formula | None = None
    """Where a quantised or rounded result has no allowance near a rounding boundary."""
    bound: PerDType[Bound] = Field(default_factory=dict)
    bound_source: str = ""
    error_scale: PerDType[OneOrMore[Formula]] = Field(default_factory=dict)
    """Error is in ULP of this, where it exceeds the result: for formulas whose terms cancel."""
    points: OneOrMore[Formula] = ()
    edge_cases: tuple[EdgeCase, ...] = ()
    examples: tuple[Example, ...] = ()
    empty: Literal["defined", "undefined"] = "defined"
    """Whether a reduction over no elements has a result."""
    notes: OneOrMore[str] = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> "Spec":
        names = [*(operand.name for operand in self.inputs), *self.parameters]
        if len(set(names)) < len(names) or "out" in names:
            raise ValueError("inputs: inputs and params need distinct names, and none may be `out`")
        if all(operand.dtype or operand.optional for operand in self.inputs):
            raise ValueError("inputs: one required input must take the op's dtype")
        if any("param" in rules for rules in self.result.values()) and "dtype" not in self.params:
            raise ValueError("result: `param` needs a parameter named dtype")
        if self.form != "layer" and any(operand.optional for operand in self.inputs):
            raise ValueError("inputs: only a layer has optional inputs")
        for field in ("result", "error_scale"):
            if any(len(entries) not in (1, len(self.outputs)) for entries in getattr(self, field).values()):
                raise ValueError(f"{field}: give one, or one for each of {', '.join(self.outputs)}")
        self._check_rounding()
        for dtype in self.supported:
            self._check_covers(dtype)
        for index, edge in enumerate(self.edge_cases):
            self._check_edge(f"edge_cases.{index}", edge)
        return self

    def _check_rounding(self) -> None:
        if not set(self.quantized) <= {*(operand.name for operand in self.inputs), self.outputs[0]}:
            raise ValueError(f"quantized: names inputs, and the output ({self.outputs[0]})")
        if self.quantized and (self.rounded or len(self.outputs) > 1):
            raise ValueError("quantized: such an op has one output, and no `rounded`")
        if self.quantized and self.family not in ("elementwise", "softmax", "convolution"):
            raise ValueError(f"quantized: a {self.family} cannot be")
        if set(self.quantized) - {self.outputs[0]} and not set(self.supported) <= set(QUANTIZED_DTYPES):
            raise ValueError("dtypes: a quantised input is uint8, int8 or int16")
        if self.rounded and (len(self.rounded) != len(self.outputs) or self.form != "elementwise"):
            raise ValueError("rounded: it has one formula for each output of an elementwise op")

    def _check_covers(self, dtype: DType) -> None:
        if len(pick(self.reference, dtype) or ()) != len(self.outputs):
            raise ValueError(f"reference: {dtype} needs one formula for each of {', '.join(self.outputs)}")
        rules = pick(self.result, dtype) or ("same",)
        inexact = any(is_inexact(DTYPES.get(rule, dtype)) and rule != "param" for rule in rules)
        if (inexact or self.rounds_to_integer) and pick(self.bound, dtype) is None:
            raise ValueError(f"bound: none is given for {dtype}; give a number of ULP, or `exact`")

    def _check_edge(self, where: str, edge: EdgeCase) -> None:
        if edge.at and len(edge.at) != len(self.inputs):
            raise ValueError(f"{where}.at: needs one value for each of the {len(self.inputs)} inputs")
        if not set(edge.outputs) <= set(self.outputs) or not set(edge.params) <= set(self.parameters):
            raise ValueError(f"{where}: names an output or a parameter that the op does not have")
        count = len(edge.outputs or self.outputs)
        if any(len(results) != count for results in (edge.gives, *edge.one_of) if results):
            raise ValueError(f"{where}: needs one result for each of the {count} outputs")

    @cached_property
    def supported(self) -> tuple[DType, ...]:
        named = expand(self.dtypes)
        return tuple(dtype for dtype in DTYPES.values() if dtype in named)

    @cached_property
    def form(self) -> Form:
        return FAMILIES[self.family].form

    @cached_property
    def quantization(self) -> dict[str, Quantization]:
        """By the name of each quantised operand."""
        return quantizations(self.quantized, self.outputs[0])

    @cached_property
    def out_quantization(self) -> Quantization | None:
        return self.quantization.get(self.outputs[0])

    @property
    def rounds_to_integer(self) -> bool:
        """Whether the result is an integer made from a real value."""
        return bool(self.rounded or self.out_quantization)

    @cached_property
    def parameters(self) -> dict[str, Param]:
        """The family's parameters, those of quantisation, then the op's own."""
        return {
            **FAMILIES[self.family].params,
            **quantization_params(self.quantization, self.outputs[0]),
            **self.params,
        }

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {
            name: param.accept(name, param.default) for name, param in self.parameters.items() if not param.required
        }

    # Specs key caches. Comparing their fields on each look-up would cost more than the caches save.
    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other
