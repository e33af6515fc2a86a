"""The exact oracle: what each output element must be, and how far from it a kernel may land."""

from conformance.oracle.elementwise import ElementwiseOracle
from conformance.oracle.expected import Oracle
from conformance.oracle.folds import FoldOracle
from conformance.spec.overrides import Rules

_BY_FAMILY: dict[str, type[Oracle]] = {
    "elementwise": ElementwiseOracle,
    "scan": FoldOracle,
    "reduction": FoldOracle,
    "softmax": FoldOracle,
}


def oracle_for(rules: Rules) -> Oracle:
    return _BY_FAMILY[rules.spec.family](rules)
