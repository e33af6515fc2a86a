"""The structure of an elementwise case, before it has values."""

from dataclasses import dataclass, field

from conformance.cases.layout import Layout
from conformance.spec.axes import Params, Shape


@dataclass(frozen=True)
class Recipe:
    shapes: tuple[Shape, ...]
    values: str
    """The name of a class of values."""
    layouts: tuple[Layout, ...] = ()
    """Operands past the last are contiguous."""
    params: Params = field(default_factory=dict)
    out: Layout | int | None = None
    variant: int = 0
    """Steps through the special values or positions, in the classes that hold few of them."""
