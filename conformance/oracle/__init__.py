"""The exact oracle: what each output element must be, and how far from it a kernel may land."""

from conformance.oracle.arrays.oracle import ArrayOracle
from conformance.oracle.elementwise import ElementwiseOracle
from conformance.oracle.expected import Oracle
from conformance.spec.overrides import Rules


def oracle_for(rules: Rules) -> Oracle:
    return ElementwiseOracle(rules) if rules.spec.elementwise else ArrayOracle(rules)
