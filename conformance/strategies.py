"""Hypothesis strategies for strided and broadcast arrays, for your own property tests.

Hypothesis draws and shrinks the structure. NumPy fills in the values from a drawn seed, so that they are
distinct even in large arrays.
"""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from conformance.cases import numbers
from conformance.cases.case import Operand
from conformance.cases.drawn import broadcastable, layouts, recipes, shapes
from conformance.cases.generate import source_for
from conformance.protocol import Support
from conformance.spec.axes import Shape
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import KINDS, Array, as_dtype, real_dtype
from conformance.spec.overrides import rules_for

__all__ = ["broadcast_arrays", "calls", "shapes", "strided_arrays"]

_SEEDS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def strided_arrays(
    draw: st.DrawFn,
    dtype: Any = "float32",
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    *,
    specials: bool = True,
    writable: bool = False,
) -> Array:
    """Views with any strides. With `specials`, they may hold NaN, infinities, subnormals and extremes."""
    dtype, shape = as_dtype(dtype), shapes() if shape is None else shape
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else tuple(shape)
    random, part = draw(_SEEDS), real_dtype(dtype)
    size = int(np.prod(shape)) * (2 if KINDS[dtype] == "complex" else 1)
    with np.errstate(all="ignore"):
        values = numbers.scaled(random, size, part)
        if specials and draw(st.booleans()):
            values = np.where(random.random(size) < 0.2, random.choice(numbers.specials(part), size), values)
    return _view(Operand(values.view(dtype).reshape(shape), draw(layouts(len(shape), writable=writable))))


@st.composite
def broadcast_arrays(
    draw: st.DrawFn, dtype: Any = "float32", count: int = 2, *, specials: bool = True
) -> tuple[Array, ...]:
    """Strided views whose shapes broadcast together."""
    shape = draw(shapes())
    return tuple(draw(strided_arrays(dtype, broadcastable(shape), specials=specials)) for _ in range(count))


def calls(op: str, dtype: Any = "float32") -> st.SearchStrategy[tuple[tuple[Array, ...], dict[str, Any]]]:
    """The operands and keyword parameters of valid calls of an op, with the values that its spec points to."""
    rules = rules_for(catalogue()[op], as_dtype(dtype))
    if rules.dtype not in rules.spec.supported:
        raise ValueError(f"{op} is not defined for {dtype}; it takes {', '.join(rules.spec.dtypes)}")

    def fill(recipe: Any, random: np.random.Generator) -> Any:
        with np.errstate(all="ignore"):
            return source_for(rules, Support(frozenset(), frozenset()), random, quick=True).build(recipe)

    cases = st.builds(fill, recipes(rules.spec, rules.dtype), _SEEDS)
    valid = cases.filter(lambda case: case and (signature := case.signature(rules.spec)) and not signature.undefined)
    return valid.map(lambda case: (tuple(map(_view, case.operands)), dict(case.params)))


def _view(operand: Operand) -> Any:
    if operand.absent:
        return None
    view = operand.placed.view()
    view.flags.writeable = not operand.traits & {"broadcast", "overlapping"}
    return view
