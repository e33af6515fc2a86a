"""The oracle of elementwise ops."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from conformance.oracle.expected import Expected, Oracle
from conformance.oracle.rounded_table import RoundedTable
from conformance.oracle.table import Table
from conformance.spec.dtypes import Array
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature


class ElementwiseOracle(Oracle):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._tables: dict[str, Table] = {}

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        key = repr(sorted(signature.params.items()))
        if key not in self._tables:
            kind = RoundedTable if self.rules.spec.rounds_to_integer else Table
            self._tables[key] = kind(self.rules, signature.params, signature.result_dtypes)
        table = self._tables[key]
        flat = [np.broadcast_to(array, signature.shape).ravel() for array in inputs]
        outputs, index = (table.compute(flat, True), None) if exact else table.memo.look_up(flat)

        def confirm(output: int, positions: Array) -> Array:
            return table.compute([array[positions] for array in flat], True)[output]

        return [Expected(rows, index, partial(confirm, output)) for output, rows in enumerate(outputs)]
