"""Outside the elementwise family, a spec's reference names one of the oracle's own functions."""

from collections.abc import Collection

from conformance.spec.fields import pick
from conformance.spec.formula import Apply, Name, parse
from conformance.spec.overrides import Rules


def named_function(rules: Rules, choices: Collection[str]) -> str:
    spec = rules.spec
    node = parse((pick(spec.reference, rules.dtype) or ("",))[0])
    inputs = tuple(Name(operand.name) for operand in spec.inputs)
    if not (isinstance(node, Apply) and node.function in choices and node.arguments == inputs):
        raise ValueError(f"a {spec.family} applies one of {', '.join(choices)} to its inputs, in order")
    if spec.form == "fold" and len(inputs) > 1:
        raise ValueError(f"a {spec.family} has one input")
    return node.function
