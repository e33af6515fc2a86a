"""The covering set of elementwise ops: value class × size × layout × operand form, on every run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, cycle, repeat

import numpy as np

from conformance.cases import numbers
from conformance.cases.case import Case, Operand, plain_case
from conformance.cases.elementwise_values import POOLED, ElementwiseValues
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.spec.axes import Shape
from conformance.spec.dtypes import BOOL, DTYPES, KINDS, DType
from conformance.spec.model import Spec

TRANSPOSED = Layout(order=(1, 0))
SMALL_VIEWS: tuple[tuple[Shape, Layout], ...] = (
    ((67,), Layout(steps=(2,))),
    ((37,), Layout(steps=(-1,))),
    ((131,), Layout(offset=1)),
    ((19, 35), TRANSPOSED),
    ((9, 21), Layout(pad=3)),
    ((5, 33), Layout(steps=(0, 1))),
    ((11, 18), Layout(overlap=True)),
    ((3, 5, 17), Layout(order=(2, 0, 1), steps=(1, -2, 1), offset=3)),
    ((6, 20), Layout(steps=(-1, 1))),
    ((4099,), Layout(steps=(-3,))),
    ((24, 24), TRANSPOSED),
    ((18, 7), Layout(steps=(1, 0))),
)
LARGE_VIEWS: tuple[tuple[Shape, Layout], ...] = (
    ((259, 263), TRANSPOSED),
    ((65539,), Layout(steps=(-2,))),
    ((2, 181, 185), Layout(order=(0, 2, 1), steps=(-1, 1, 1), pad=1)),
)
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    ((7, 33), (33,)),
    ((33, 9), (33, 1)),
    ((17, 1), (1, 19)),
    ((16, 16), (16, 1)),
    ((3, 1, 5, 1), (4, 1, 6)),
    ((4, 5, 18), (4, 1, 18)),
    ((0, 3), (1, 3)),
    ((1, 1), (9,)),
)
_LARGE_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (((21851, 3), (3,)), ((131, 503), (131, 1)), ((65541,), ()))
_PARTNERS = {
    **{"int16": "uint8", "int32": "uint16", "int64": "int32", "uint16": "uint8", "uint64": "uint32"},
    **{"int8": "bool", "uint8": "bool", "uint32": "uint16", "float16": "int8", "bfloat16": "uint8"},
    **{"float32": "float16", "float64": "int32", "complex64": "float32", "complex128": "float64"},
}
"""A dtype that promotes to each."""


class ElementwiseCases:
    def __init__(self, spec: Spec, dtype: DType, random: numbers.Random, quick: bool) -> None:
        self._spec, self._dtype, self._quick, self._arity = spec, dtype, quick, len(spec.inputs)
        # A quick run tries large views in one dtype of each op, since libraries share their layout code.
        self._quick_large = 2 * (dtype != DTYPES["int32"] or DTYPES["float32"] not in spec.supported)
        self._exhaustive = sum(own.itemsize for own in spec.input_dtypes(dtype)) <= 2
        self._screened = KINDS[dtype] == "float" and dtype.itemsize <= 4
        pool_size = {"complex": 160 if self._arity == 1 else 80}.get(KINDS[dtype], 1200 // self._arity)
        self.values = ElementwiseValues(spec, dtype, random, pool_size // (2 if quick else 1))

    def build(self, recipe: Recipe) -> Case:
        pairs = zip(self.values.fill(recipe), chain(recipe.layouts, repeat(PLAIN)), strict=False)
        return Case(tuple(Operand(values, layout) for values, layout in pairs), recipe.params, recipe.out)

    def covering(self) -> Iterator[Recipe | Case]:
        # First, since a race in a library's start-up shows only in a first call that uses threads.
        common = self._dtype.name in ("float32", "int32") and not self._quick
        yield self._same((2**20 + 19,) if common else (2**17 + 19,), "plain")
        yield from self._whole_pools()
        yield from self._sizes()
        yield from self._views()
        yield from self._outputs()
        if self._arity > 1:
            yield from self._broadcasts()
            yield from self._promotions()
        yield from self._bulk()

    def _same(self, shape: Shape, values: str, layout: Layout = PLAIN, **more: object) -> Recipe:
        return replace(Recipe((shape,) * self._arity, values, (layout,) * self._arity), **more)  # type: ignore[arg-type]

    def _whole_pools(self) -> Iterator[Recipe | Case]:
        # Each meets every choice of parameters, which is wasted where every input is tried anyway.
        for name in () if self._exhaustive and self._spec.quantized else POOLED:
            yield plain_case(*self.values.pool(name))
        yield self._same((64 * min(len(self.values.pool("special")[0]), 250),), "runs")

    def _sizes(self) -> Iterator[Recipe]:
        tails = (3, 15, 7, 31, 63, 127, 255, 1023, 11, 19, 35, 67, 4095, 259)
        for variant, size in enumerate(tails[: 7 if self._quick else None]):
            yield self._same((size,), "tail", variant=variant)
        classes = cycle(("mixed", "plain", "sprinkled"))
        for size in (1, 2, 5, 8, 17, 32, 129, 1025, 4096, *(() if self._quick else (4, 9, 16, 33, 64, 256, 1024))):
            yield self._same((size,), next(classes))
        for variant in (0, 1, 3, 4) if self._quick else (0, 1, 3, 4, 6, 14, 25):
            yield self._same((4097,), "lone", variant=variant)
        yield self._same((65536 + 15,), "sprinkled", variant=1)
        if not self._quick:
            yield self._same((256, 256), "mixed")
        for shape in ((), (0,), (3, 0, 2), (1, 1, 1), (2, 3, 4, 5), (2, 1, 2, 3, 1, 2, 2, 3)):
            yield self._same(shape, "mixed")

    def _views(self) -> Iterator[Recipe]:
        for position in range(self._arity):
            large = LARGE_VIEWS[: self._quick_large][position :: self._arity] if self._quick else LARGE_VIEWS
            for turn, (shape, layout) in enumerate((*SMALL_VIEWS[: 10 if self._quick else None], *large)):
                layouts = tuple(layout if own == position else PLAIN for own in range(self._arity))
                yield self._same(shape, "mixed" if turn % 4 else "sprinkled", layouts=layouts)
        for shape, layout in SMALL_VIEWS[:4]:
            yield self._same(shape, "plain", layout)
        yield self._same((2, 3, 2, 3, 2, 5), "mixed", Layout(order=(4, 1, 5, 0, 3, 2), steps=(1, -1, 2, 1, 1, 2)))
        yield self._same((3, 1, 4), "mixed", Layout(steps=(2, 3, 1), pad=2))

    def _outputs(self) -> Iterator[Recipe]:
        for size in (1, 13, 64, 1027):
            yield self._same((size,), "mixed", out=PLAIN)
        for shape, layout in SMALL_VIEWS[:5]:
            yield self._same(shape, "mixed", out=layout)
        yield self._same((19, 35), "mixed", TRANSPOSED, out=PLAIN)
        # A stride in elements may be mistaken for one in bytes.
        yield self._same((35,), "mixed", Layout(steps=(self._dtype.itemsize,)), out=Layout(steps=(2,)))
        for position in range(self._arity):
            yield self._same((1027,), "mixed", out=position)
        yield self._same((9, 21), "mixed", Layout(steps=(-1, 2)), out=self._arity - 1)
        if not self._quick:
            yield self._same((65536 + 37,), "mixed", out=0)

    def _broadcasts(self) -> Iterator[Recipe]:
        def spread(pair: tuple[Shape, Shape], position: int) -> tuple[Shape, ...]:
            return tuple(pair[own == position] for own in range(self._arity))

        turns = count()
        for position in range(self._arity):
            large = _LARGE_BROADCASTS[: self._quick_large // 2] if self._quick else _LARGE_BROADCASTS
            for pair in (*_BROADCASTS, *large[position :: self._arity]):
                yield Recipe(spread(pair, position), "mixed" if next(turns) % 3 else "plain")
            # Libraries have a path of their own for a scalar, and often one for each of a few values.
            scalars = len(numbers.specials(self._spec.input_dtypes(self._dtype)[position]))
            for variant in range(min(scalars, 5 if self._quick or self._arity > 2 else 11)):
                yield Recipe(spread(((131,), (1,) * (variant % 2)), position), "special", variant=variant)
        yield Recipe(spread(((4, 3), (4,)), 0), "plain")

    def _promotions(self) -> Iterator[Case]:
        case = plain_case(*(column[:40] for column in self.values.pool("mixed")))
        promoted = [position for position, operand in enumerate(self._spec.inputs) if not operand.dtype]
        for position in promoted[-2:] if len(promoted) > 1 else ():
            values = self.values.pool("plain")[position][:40]
            yield case.with_operand(position, Operand(values[0, ...], python=True))
            if (partner := _PARTNERS.get(self._dtype.name)) and not self._spec.quantized:
                narrow = numbers.cast(values.real.astype(np.float64), DTYPES[partner])
                yield case.with_operand(position, Operand(narrow, Layout(steps=(-1,))))

    def _bulk(self) -> Iterator[Case]:
        """Every input where there are at most 65,536, and many where the oracle is fast."""
        dtypes = self._spec.input_dtypes(self._dtype)
        if self._exhaustive:
            every = [
                np.arange(2 if own == BOOL else 256**own.itemsize).astype(f"u{own.itemsize}").view(own)
                for own in dtypes
            ]
            yield plain_case(*(numbers.quieted(grid.flatten()) for grid in np.meshgrid(*every, indexing="ij")))
        elif self._screened or self._spec.rounds_to_integer:
            size = (2**13 if self._quick or self._dtype.itemsize < 4 else 2**17) * (2 if self._arity == 1 else 1)
            for name in POOLED[:5]:
                yield plain_case(
                    *self.values.fresh(name, size // (1 if name in ("plain", "bits") else 2) // self._arity)
                )
