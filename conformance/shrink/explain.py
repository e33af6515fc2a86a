"""Says what a failure depends on. The shrinker has tried the case without each of these, and it passed."""

from math import prod

from conformance.cases.case import Case
from conformance.cases.layout import Layout, traits
from conformance.judge.verdict import Fault
from conformance.shrink import edits
from conformance.shrink.search import Probe
from conformance.spec.axes import LEADING
from conformance.spec.model import Spec

_FEW = 4
"""A fold needs a few elements to be one, so that is no cause."""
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
    span, causes = edits.span_of(spec, case), []
    shape = span.shape
    for position, (declared, operand) in enumerate(zip(spec.inputs, case.operands, strict=False)):
        causes += [_TRAITS[trait].format(declared.name) for trait in sorted(operand.traits)]
        if declared.optional:
            causes += [] if operand.absent or position < inputs_needed else [f"with {declared.name} given"]
        elif operand.python:
            causes.append(f"with {declared.name} a Python scalar")
        elif operand.drawn.shape != shape and spec.elementwise:
            causes.append(f"with {declared.name} broadcast")
    if isinstance(case.out, int):
        causes.append(f"with out the same array as {spec.inputs[case.out].name}")
    elif isinstance(case.out, Layout):
        of_out = traits(case.out.for_rank(len(span.signature.shape)), span.signature.shape) - {"scalar"}
        causes += [_TRAITS[trait].format("out") for trait in sorted(of_out)] or ["with out given"]
    causes += [
        f"with {name}={value}"
        for name, value in case.params.items()
        if value != edits.plainest_value(spec, name)
        and (name not in edits.arranging(spec) or (name == edits.placing_of(span) and len(shape) > 1))
    ]
    names = [name for name, _ in span.labels]
    if len(shape) > 1 and (LEADING in names or len(set(names)) < len(names)):
        causes.append(f"from rank {max(map(len, span.axes))}")
    if len(set(names) - {LEADING}) > 1:
        sizes = zip(names, shape, strict=True)
        causes += [f"from {size:,} along {name}" for name, size in sizes if size > _FEW and name != LEADING]
    elif prod(shape) > (1 if spec.elementwise else _FEW) and (len(shape) == 1 or prod(shape) > _FEW**2):
        causes.append(f"from {prod(shape):,} elements")
    return [f"only {cause}" for cause in causes]


def value_causes(spec: Spec, case: Case, fault: Fault, any_fault: Probe) -> list[str]:
    """The kind of input, if the same call on ordinary values is right."""
    if fault.kind not in _KINDS or any_fault(edits.with_ordinary_values(case, spec)):
        return []
    return [f"only {_KINDS[fault.kind]}"]
