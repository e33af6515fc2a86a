"""Says what a failure depends on. The shrinker has tried the case without each of these, and it passed."""

from math import prod

from conformance.cases.case import Case
from conformance.cases.layout import Layout, traits
from conformance.judge.verdict import Fault
from conformance.shrink import edits
from conformance.shrink.search import Probe
from conformance.spec.model import Spec

_TRAITS = {
    "transposed": "with {} transposed",
    "stepped": "with gaps between the elements of {}",
    "reversed": "with a negative stride in {}",
    "broadcast": "with a zero stride in {}",
    "overlapping": "with {} overlapping itself",
    "offset": "with {} at an unaligned offset",
    "empty": "with {} empty",
    "scalar": "with {} of rank 0",
}
_KINDS = {
    "nan": "on NaN",
    "infinite": "on infinities",
    "subnormal": "on subnormals",
    "underflow": "on results below the normal range",
    "zero": "on zeros",
    "extreme": "on the ends of the integer range",
    "huge": "on large magnitudes",
    "tiny": "on small magnitudes",
    "negative": "on negative values",
}


def structural_causes(spec: Spec, case: Case, inputs_needed: int) -> list[str]:
    shape, causes = case.operands[0].drawn.shape if spec.form == "layer" else edits.span_of(spec, case).shape, []
    for position, (declared, operand) in enumerate(zip(spec.inputs, case.operands, strict=False)):
        causes += [_TRAITS[trait].format(declared.name) for trait in sorted(operand.traits)]
        if declared.optional:
            causes += [] if operand.absent or position < inputs_needed else [f"with {declared.name} given"]
        elif operand.python:
            causes.append(f"with {declared.name} a Python scalar")
        elif operand.drawn.shape != shape and spec.family == "elementwise":
            causes.append(f"with {declared.name} broadcast")
    if isinstance(case.out, int):
        causes.append(f"with out the same array as {spec.inputs[case.out].name}")
    elif isinstance(case.out, Layout):
        signature = case.signature(spec)
        own = traits(case.out, signature.shape) - {"scalar"} if signature else frozenset()
        causes += [_TRAITS[trait].format("out") for trait in sorted(own)] or ["with out given"]
    causes += [
        f"with {name}={value}"
        for name, value in case.params.items()
        if value != edits.plainest_value(spec, name) and name != "layout" and (name != "axis" or len(shape) > 1)
    ]
    if len(shape) > 1 and (spec.form != "layer" or "axis" in case.params):
        causes.append(f"from rank {len(shape)}")
    if prod(shape) > (1 if spec.family == "elementwise" else 4) and (len(shape) == 1 or prod(shape) > 16):
        causes.append(f"from {prod(shape):,} elements")
    return [f"only {cause}" for cause in causes]


def value_causes(case: Case, fault: Fault, any_fault: Probe) -> list[str]:
    """The kind of input, if the same call on ordinary values is right."""
    if fault.kind not in _KINDS or any_fault(edits.with_ordinary_values(case)):
        return []
    return [f"only {_KINDS[fault.kind]}"]
