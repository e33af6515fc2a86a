"""The covering set of an op with axes. Each axis in turn is short, odd, whole tiles and long, whatever the op is."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, cycle, product
from typing import Any

import numpy as np

from conformance.cases.array_values import ArrayValues
from conformance.cases.case import ABSENT, Case, Operand
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.line_values import LINE_CLASSES
from conformance.cases.numbers import Random
from conformance.cases.sketch import MOST_COST, USUAL_COST, Sketch, fitted_sizes, narrowed, shape_of
from conformance.protocol import Support
from conformance.spec.axes import LEADING, Shape
from conformance.spec.dtypes import BOOL, Array, DType, is_inexact
from conformance.spec.model import Spec
from conformance.spec.program import program_for, usual_program
from conformance.spec.signature import resolve

_ODD, _OFF_TILES, _TILES = (3, 5, 7, 9, 2), (9, 17, 19, 35, 67), (16, 32, 64, 8)
_LEFT_OUT, _DEFAULTED = 0.35, 0.4
"""The shares of cases without an optional input, and with the default of a stride or a padding."""
_COARSE_SIZES, _COARSE_ROWS = (0, 1, 19, 4099, 65551), 43
_QUICK_SAVING = 4
_EVERYTHING = "all axes, if the op can take them"
_VIEWS = (
    Layout(order=(1, 0)),
    Layout(steps=(-1, -1)),
    Layout(steps=(2, 3), offset=1),
    Layout(steps=(-1, -1, -1, 1), pad=5),
    Layout(steps=(1, -1)),
    Layout(steps=(0, 1, 0, 1)),
    Layout(overlap=True),
    Layout(steps=(1, 0)),
)
_CHANNELS_LAST, _SPLIT_HEADS = Layout(order=(0, 2, 3, 1)), Layout(order=(0, 2, 1, 3))
_PERMUTED = Layout(order=(2, 0, 1), steps=(-1, 1, 2))


class ArrayCases:
    def __init__(self, spec: Spec, dtype: DType, random: Random, quick: bool, support: Support) -> None:
        self._spec, self._dtype, self._quick, self._support = spec, dtype, quick, support
        self._values, self._program = ArrayValues(spec, dtype, random), usual_program(spec, dtype)
        # The cover's shapes are the same under every seed.
        self._random = np.random.default_rng(0)
        self._axes = self._program.free_axes
        folded = [axis for axis in self._axes if axis in self._program.folded]
        self._lines = folded or list(self._axes[::-1]) or [LEADING]
        self._line, self._operand = cycle(self._lines), cycle(range(len(spec.inputs)))
        self._placing = self._program.inputs[0].placed_by
        self._sums = bool(self._program.functions & {"sum", "cumsum", "mean", "contract", "prod", "cumprod"})
        self._common = dtype.name in ("float32", "int32") and not quick

    def build(self, sketch: Sketch) -> Case | None:
        """None if no valid call is near the sketch."""
        spec, random = self._spec, self._random
        windows = [name for name in sketch.params if spec.parameters[name].type == "ints" and name in spec.defaults]
        params = {**sketch.params, **{name: spec.defaults[name] for name in windows if random.random() < _DEFAULTED}}
        cost = sketch.cost // _QUICK_SAVING if self._quick else sketch.cost
        inputs = self._blank_inputs(replace(sketch, params=spec.defaults | params, cost=cost))
        try:
            signature = resolve(spec, inputs, params) if inputs else None
        except ValueError:
            signature = None
        if signature is None:
            return None
        operands = [
            ABSENT if values is None else Operand(values, sketch.layouts.get(position, PLAIN).for_rank(values.ndim))
            for position, values in enumerate(self._values.fill(signature, sketch))
        ]
        return Case(tuple(operands), params, sketch.out and sketch.out.for_rank(len(signature.shape)))

    def _blank_inputs(self, sketch: Sketch) -> list[Array | None]:
        spec, support, random = self._spec, self._support, self._random
        needed = [not x.optional or position < support.inputs_needed for position, x in enumerate(spec.inputs)]
        given = [is_needed or random.random() > _LEFT_OUT for is_needed in needed]
        program = program_for(spec, self._dtype, sketch.params, given)
        if support.compiles_each_shape:
            # Like sketches must then get the same shapes.
            sketch, random = _coarse(sketch), np.random.default_rng(0)
        if (sizes := fitted_sizes(program, sketch, random)) is None:
            return []
        broadcasts = support.layouts is None or "broadcast" in support.layouts
        pairs = zip(program.operands, program.inputs, strict=True)
        shapes = [narrowed(shape_of(axes, sizes, sketch), x, axes, sketch, random, broadcasts) for x, axes in pairs]
        arrays = map(np.empty, shapes, spec.input_dtypes(self._dtype))
        return [array if is_given else None for array, is_given in zip(arrays, given, strict=True)]

    def along(
        self, length: int, values: str, leading: Shape = (), axis: Any = -1, line: str = "", **more: Any
    ) -> Sketch:
        """With one axis of this length: `line`, or else each folded one in turn. `axis` says where it lies."""
        line = line or next(self._line)
        if self._placing and axis == _EVERYTHING:
            axis = None if self._spec.defaults.get(self._placing, 0) is None else -1
        params = {self._placing: axis} if self._placing else {}
        if line == LEADING:
            return Sketch(values, {}, (*leading, length), params=params, **more)
        return Sketch(values, {line: length}, leading, params=params, **more)

    def row(self, length: int) -> Sketch:
        """A call with one long axis, which `--large` repeats along the first."""
        line = next((axis for axis in self._program.inputs[0].names[::-1] if axis in self._axes), self._lines[0])
        sketch = self.along(length, "exact", (1,), line=line)
        return replace(sketch, sizes=dict.fromkeys([*self._axes, *self._program.taps], 1) | dict(sketch.sizes))

    def _viewed(self, layout: Layout) -> dict[int, Layout]:
        return {next(self._operand): layout}

    def covering(self) -> Iterator[Sketch | Case]:
        yield from self._long_lines()
        yield from self._long_products() if "contract" in self._program.functions else ()
        yield from self._short_lines()
        yield from self._tiles()
        yield from self._views()
        yield from self._higher_ranks()
        yield from self._degenerate()

    def _long_lines(self) -> Iterator[Sketch]:
        gives_bools = self._spec.result_dtypes(self._dtype, {})[0] == BOOL
        telling, planted = ("exact" if self._sums else "spike"), ("lone", "hole") if gives_bools else ("spike",)
        # First, since a race in a library's start-up shows only in a first call that uses threads.
        yield self.along(2**20 + 19 if self._common else 2**17 + 19, telling, axis=_EVERYTHING, variant=3)
        yield self.along(65536 + 3, "nan" if is_inexact(self._dtype) else "ties", variant=3)
        if not self._quick:
            yield self.along(65536 + 1, "balanced" if self._sums else "ties", layouts={0: Layout(steps=(-2,))})
        for values in planted if gives_bools else ():
            yield self.along(2**17 + 5, values)
        for variant, length in enumerate((4097, 4096, 8195, 4099, 1025, 4101)):
            yield from (self.along(length, values, variant=variant) for values in ("nan", *planted))
        for values in ("ones", "equal", "plain", "ties", "large", "masked", "ramp", "offset", "few"):
            yield self.along(4096 + 3 * (values != "ones"), values)

    def _long_products(self) -> Iterator[Sketch]:
        """Integers add exactly, so a lost term shows. A few terms leave little room, so a narrowed operand shows."""
        forms = [(65536, (1, 2, 3), USUAL_COST), (4096, _TILES, MOST_COST // 4)]
        forms += [(65536, _TILES, MOST_COST)] if self._common else []
        # A stride, a padding or a mask could leave most of the terms out.
        plain = {
            name: x for name, x in self._spec.defaults.items() if self._spec.parameters[name].type in ("ints", "bool")
        }
        for line, values, (length, pool, cost) in product(self._lines, ("exact", "few"), forms):
            sketch = self.along(length, values, line=line, pool=pool, cost=cost)
            yield replace(sketch, params={**plain, **sketch.params})

    def _short_lines(self) -> Iterator[Sketch]:
        lengths = cycle((3, 17, 67, 5, 33, 2, 9, 129, 8, 259, 16, 7, 64))
        for variant in range(1 if self._quick else 2):
            for turn, values in enumerate(LINE_CLASSES):
                axis = _EVERYTHING if turn % 2 else 0
                yield self.along(next(lengths), values, axis=axis, pool=_ODD, variant=variant * (turn + 1))
        for length in (1, 2, 4, 31, 32, 65, 255, 257, 1023):
            yield self.along(length, "exact", pool=(1, 1, 4, 9), out=PLAIN)
        for layout in (Layout(steps=(-1,)), Layout(steps=(3,)), Layout(offset=3), Layout(steps=(0,))):
            yield self.along(131, "exact", axis=_EVERYTHING, layouts={0: layout})

    def _tiles(self) -> Iterator[Sketch]:
        """Libraries pick a kernel by whether an array is tall, narrow, wide or of whole vectors."""
        matrices = ((43, 3), (42, 19), (22, 130), (3, 1031), *(() if self._quick else ((64, 64), (5, 2))))
        for rows, length in matrices:
            yield from (self.along(length, "mixed", (rows,), axis, pool=_OFF_TILES) for axis in (-1, 0))
        yield self.along(4100, "ones", (2,), 0)
        yield self.along(4100, "mixed", (2,), out=Layout(steps=(1, 2)))
        yield self.along(261, "mixed", (257,), 0)
        yield self.along(96, "mixed", (21,), pool=_TILES)
        if not self._quick:
            yield self.along(503, "mixed", (131,))
            yield self.along(3, "mixed", (2100,), 0)
            yield self.along(33001, "exact", (2,), 0, layouts={0: Layout(pad=1)})
            yield self.along(128, "mixed", (131,), pool=_TILES)
        if self._common:
            yield self.along(768, "mixed", (173,), pool=_TILES)
            yield self.along(51, "exact" if self._sums else "plain", (8200,), 0)
        if len(self._axes) < 2:
            return
        classes = cycle(("exact", "plain", "exact", "few", "exact", "positive"))
        for line in self._axes:
            yield self.along(531, "exact", line=line, pool=_ODD, cost=MOST_COST // 4)
            yield self.along(128, next(classes), line=line, pool=_TILES, cost=MOST_COST // 4)
            yield from [] if self._quick else [self.along(4500, "exact", line=line)]
        for first, second in list(combinations(self._axes, 2))[:: 2 if self._quick else 1]:
            wide = self.along(70, next(classes), line=first, pool=_ODD, cost=MOST_COST // 4)
            yield replace(wide, sizes={first: 70, second: 261 if self._common else 67})

    def _views(self) -> Iterator[Sketch]:
        forms = cycle(((23, 37), (517, 3), (4, 531), (70, 66), (35, 9)))
        for layout in _VIEWS[: 6 if self._quick else None]:
            for axis in (0, 1):
                shape, values = next(forms), "mixed" if axis == (layout.pad > 0) else "exact"
                yield self.along(shape[axis], values, (shape[1 - axis],), axis, pool=_ODD, layouts={0: layout})
            for position in range(1, len(self._spec.inputs)):
                yield self.along(19, "exact", (5,), position % 2, pool=_ODD, layouts={position: layout})
        for length, rows in ((1031, 5), (70, 66), (3, 1100)):
            yield self.along(length, "exact" if self._sums else "plain", (rows,), 0, layouts={0: _VIEWS[1]})
        for layout in _VIEWS[:3]:
            yield self.along(21, "plain", (13,), _EVERYTHING, pool=_ODD, layouts=self._viewed(layout))
        for layout in (Layout(offset=1), *_VIEWS[:4]):
            yield self.along(13, "mixed", (21,), 0, pool=_ODD, out=layout)

    def _higher_ranks(self) -> Iterator[Sketch]:
        for axis, length, leading in ((0, 5, (7, 18)), (1, 7, (5, 18)), (-1, 18, (5, 7))):
            yield self.along(length, "mixed", leading, axis, layouts={} if axis == 1 else {0: _PERMUTED})
        # An index counted in memory order is the right one for a few positions, so one such case is not enough.
        for variant, values in enumerate(("plain", "spike", "ramp")):
            yield self.along(18, values, (5, 7), _EVERYTHING, layouts={0: Layout(order=(2, 0, 1))}, variant=variant)
        yield self.along(5, "mixed", (2, 3, 2, 2, 3), -3, layouts={0: Layout(order=(4, 1, 5, 0, 3, 2))})
        for axis, layout in ((1, _CHANNELS_LAST), (-1, _CHANNELS_LAST), (-1, _SPLIT_HEADS)):
            every = dict.fromkeys(range(len(self._spec.inputs)), layout)
            yield self.along(8, "plain", (2, 7, 9), axis, pool=_ODD, layouts=every, out=PLAIN)
        if len(self._spec.inputs) > 1:
            yield self.along(19, "plain", (3, 41, 57), 1, pool=_OFF_TILES)
        if self._placing and self._spec.parameters[self._placing].type == "axes":
            for axes, layout in (
                ((0, 2), PLAIN),
                ((-1, 1), _PERMUTED),
                ((0, 1), PLAIN),
                ((), PLAIN),
                ((1,), _PERMUTED),
            ):
                yield self.along(18, "mixed", (5, 7), axes, layouts={0: layout})
            yield self.along(700, "exact", (9, 3), (0, 2), layouts={0: Layout(pad=1)})

    def _degenerate(self) -> Iterator[Sketch | Case]:
        yield self.along(1, "plain", (5,), 1, pool=(1,), layouts={0: Layout(steps=(2, 2), pad=1)})
        yield self.along(1, "plain", (37,), 0, layouts={0: Layout(steps=(3, 2))}, out=PLAIN)
        yield from (self.along(0, "plain", line=line) for line in self._axes)
        for length, leading, axis in ((0, (3,), 1), (3, (0,), 0), (2, (0,), _EVERYTHING)):
            yield self.along(length, "plain", leading, axis)
        sketch = self.along(3, "ones", (2,), pool=(2, 3))
        if case := self.build(replace(sketch, params={**self._spec.required_params, **sketch.params})):
            yield from self._misuses(case)

    def _misuses(self, case: Case) -> Iterator[Case]:
        """A rank, an axis or a size that is off. If one is valid after all, it is a case like any other."""
        first, last = case.operands[0].drawn, max(i for i, x in enumerate(case.operands) if not x.absent)
        scalar = case.with_operand(0, Operand(np.ones((), first.dtype)))
        yield replace(scalar, params={**case.params, **self.along(1, "ones", axis=_EVERYTHING).params})
        if self._placing:
            yield replace(case, params={**case.params, self._placing: first.ndim})
        if last and not self._spec.inputs[last].indexes:
            longer = case.operands[last].drawn
            yield case.with_operand(last, Operand(np.ones([size + 1 for size in longer.shape], longer.dtype)))


def _coarse(sketch: Sketch) -> Sketch:
    """With one of a few shapes, for a backend that compiles each."""

    def nearest(size: int) -> int:
        return min(_COARSE_SIZES, key=lambda other: abs(np.log1p(other) - np.log1p(size)))

    sizes, leading = {axis: nearest(size) for axis, size in sketch.sizes.items()}, sketch.leading
    if len(leading) == 1 and leading[0]:
        leading = (3,) if max(sizes.values(), default=0) > _COARSE_ROWS else (_COARSE_ROWS,)
    return replace(sketch, sizes=sizes, leading=leading, pool=_ODD[:2])
