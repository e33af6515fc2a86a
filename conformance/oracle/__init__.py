"""The exact oracle: what each output element must be, and how far from it a kernel may land."""

from conformance.oracle.arrays.oracle import ArrayOracle
from conformance.oracle.elementwise import ElementwiseOracle
from conformance.oracle.expected import Oracle
from conformance.oracle.fixed_point_softmax import SoftmaxOracle
from conformance.oracle.rescaled_sums import RescaledSumsOracle
from conformance.spec.overrides import Rules


def oracle_for(rules: Rules) -> Oracle:
    spec = rules.spec
    if spec.elementwise:
        return ElementwiseOracle(rules)
    if not spec.out_quantization:
        return ArrayOracle(rules)
    return SoftmaxOracle(rules) if spec.family == "softmax" else RescaledSumsOracle(rules)
