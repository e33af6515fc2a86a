"""The exact oracle: what each output element must be, and how far from it a kernel may land."""

from conformance.oracle.convolution import ConvolutionOracle
from conformance.oracle.elementwise import ElementwiseOracle
from conformance.oracle.expected import Oracle
from conformance.oracle.filter import FilterOracle
from conformance.oracle.folds import FoldOracle
from conformance.oracle.norms import NormOracle
from conformance.spec.overrides import Rules

_BY_FAMILY: dict[str, type[Oracle]] = {
    "elementwise": ElementwiseOracle,
    "scan": FoldOracle,
    "reduction": FoldOracle,
    "softmax": FoldOracle,
    "norm": NormOracle,
    "local_norm": NormOracle,
    "convolution": ConvolutionOracle,
    "filter": FilterOracle,
}


def oracle_for(rules: Rules) -> Oracle:
    return _BY_FAMILY[rules.spec.family](rules)
