"""One call of a kernel."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from conformance.cases.layout import PLAIN, Layout, Placed, place, traits
from conformance.spec.axes import Params
from conformance.spec.dtypes import Array
from conformance.spec.model import Spec
from conformance.spec.signature import Signature, resolve


@dataclass(frozen=True, eq=False)
class Operand:
    drawn: Array
    layout: Layout = PLAIN
    python: bool = False
    """Passed as a Python scalar."""

    @cached_property
    def placed(self) -> Placed:
        return place(self.drawn, self.layout)

    @cached_property
    def values(self) -> Array:
        """What the kernel sees: as drawn, unless elements share an address."""
        shared = self.layout.overlap or 0 in self.layout.steps
        return self.placed.view() if shared else self.drawn

    @property
    def absent(self) -> bool:
        return self.drawn.dtype == object

    @property
    def argument(self) -> Any:
        return self.values.item() if self.python else self.values

    @property
    def traits(self) -> frozenset[str]:
        return frozenset() if self.absent else traits(self.layout, self.drawn.shape)

    def laid_out(self, layout: Layout) -> "Operand":
        return Operand(self.values, layout, self.python)


ABSENT = Operand(np.array(None), python=True)
"""An optional input that is passed as None."""


@dataclass(frozen=True, eq=False)
class Case:
    operands: tuple[Operand, ...]
    """Optional inputs at the end may be left out."""
    params: Params = field(default_factory=dict)
    out: Layout | int | None = None
    """The layout of the arrays passed as `out`, or the operand that is passed as `out` too."""

    @property
    def size(self) -> int:
        return max(operand.drawn.size for operand in self.operands)

    @cached_property
    def traits(self) -> frozenset[str]:
        return frozenset().union(*(operand.traits for operand in self.operands))

    def signature(self, spec: Spec) -> Signature | None:
        """None if the call is a misuse, which a kernel should refuse."""
        try:
            return resolve(spec, [operand.argument for operand in self.operands], self.params)
        except (ValueError, TypeError):
            return None

    def inputs(self, signature: Signature) -> list[Any]:
        """The operands in the dtypes that the op is defined on."""
        pairs = zip(self.operands, signature.input_dtypes, strict=False)
        return [None if x.absent else x.values.astype(dtype, copy=False) for x, dtype in pairs]

    def with_operand(self, position: int, operand: Operand) -> "Case":
        return replace(self, operands=(*self.operands[:position], operand, *self.operands[position + 1 :]))


def all_traits(case: Case, signature: Signature) -> frozenset[str]:
    """The operands' traits, those of `out`, and whether operands of different shapes must be broadcast."""
    found = case.traits
    if signature.binding.stretched if signature.binding else len({x.drawn.shape for x in case.operands}) > 1:
        found |= {"broadcast"}
    return (
        found | traits(case.out.for_rank(len(signature.shape)), signature.shape)
        if isinstance(case.out, Layout)
        else found
    )


def plain_case(*arrays: Any, **params: Any) -> Case:
    return Case(tuple(Operand(np.asarray(array)) for array in arrays), params)
