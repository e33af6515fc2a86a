"""A wish for a call of an op with axes, and the shapes that come nearest to it within the op's constraints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from math import prod
from typing import Any

from conformance.cases.layout import Layout
from conformance.cases.numbers import Random
from conformance.errors import unknown
from conformance.spec.axes import LEADING, Params, Pattern, Shape, axes_of
from conformance.spec.dtypes import DType
from conformance.spec.model import Benchmark, Input, Spec
from conformance.spec.program import Program, program_for
from conformance.spec.steps import reachable

SMALL = (1, 2, 3)
USUAL_COST, MOST_COST = 1 << 17, 5 << 19
"""In elementwise steps. The first is shared out among the axes that a sketch leaves open."""
_TAPS = (1, 3, 3, 1, 3, 2, 5, 7, 4, 9)
_SQUARE_WINDOWS, _EQUAL_TWINS, _VECTORS, _STRETCHED = 0.65, 0.6, 0.15, 0.4
"""The shares of cases that have each. Kernels have fast paths for the first two."""
_NEAREST = 64


@dataclass(frozen=True)
class Sketch:
    values: str
    """The name of a class of values."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    leading: Shape = ()
    pool: Shape = SMALL
    """The sizes that the other axes choose from."""
    params: Params = field(default_factory=dict)
    layouts: Mapping[int, Layout] = field(default_factory=dict)
    """By the position of the input. Each describes its last axes."""
    out: Layout | None = None
    variant: int = 0
    cost: int = USUAL_COST


def free_axes(program: Program) -> list[str]:
    """Those whose size a caller chooses, apart from the leading ones and the sides of windows."""
    return [axis for axis in program.axes if axis not in (LEADING, *program.derived, *program.taps)]


def fitted_sizes(program: Program, sketch: Sketch, random: Random) -> dict[str, int] | None:
    """Of every axis, or None if no call near the sketch meets the constraints."""
    sizes = {axis: int(random.choice(sketch.pool)) for axis in free_axes(program)} | dict(sketch.sizes)
    side = int(random.choice(_TAPS)) if random.random() < _SQUARE_WINDOWS else None
    sizes = {axis: side or int(random.choice(_TAPS)) for axis in sorted(program.taps - program.derived.keys())} | sizes
    for first, second in _twins(program):
        if random.random() < _EQUAL_TWINS and second not in sketch.sizes and sizes[first] <= 4 * _NEAREST:
            sizes[second] = sizes[first]
    sizes[LEADING] = prod(sketch.leading)
    for _ in range(8 * len(sizes) + 20):
        if (fitted := mended(program, sizes, sketch.sizes)) is None:
            return None
        cost, ceilings = program.cost(fitted), {axis: fitted[axis] for axis in sizes}
        reducible = [axis for axis in sizes if axis != LEADING and sizes[axis] > 1]
        unasked = [axis for axis in reducible if axis not in sketch.sizes and axis not in program.taps]
        if not (choices := unasked if unasked and cost > sketch.cost else reducible if cost > MOST_COST else []):
            return fitted if cost <= MOST_COST else None
        largest = max(choices, key=ceilings.__getitem__)
        sizes[largest] = sizes[largest] // 2 | sizes[largest] % 2
    return None


def _twins(program: Program) -> Iterator[tuple[str, str]]:
    """Pairs of axes that have the same place in two inputs, such as the widths of keys and of values."""
    free = free_axes(program)
    for first, second in combinations(program.inputs, 2):
        pairs = zip(first.names, second.names, strict=True) if len(first.names) == len(second.names) else ()
        yield from ((a, b) for a, b in pairs if a != b and a in free and b in free and a not in second.names)


def mended(program: Program, sizes: Mapping[str, int], asked: Mapping[str, int]) -> dict[str, int] | None:
    """With the derived sizes. Each broken constraint moves one axis, if possible one that was not asked for."""

    def broken(trial: Mapping[str, int]) -> int:
        return len(program.misfits(dict(trial)))

    sizes = dict(sizes)
    while misfits := program.misfits(complete := dict(sizes)):
        steps = reachable([misfits[0][0]])
        steps += reachable(program.derived[axis] for step in steps for axis in step.over if axis in program.derived)
        involved = [axis for axis in sizes if axis != LEADING and any(axis in step.over for step in steps)]
        units = {*(sizes[axis] for axis in involved), *(step.constant for step in steps if step.function == "number")}
        trials = (
            sizes | {axis: size}
            for axis in sorted(involved, key=lambda axis: (axis in asked, axis in program.taps))
            for size in _near(sizes[axis], units)
            if asked.get(axis) != 0
        )
        if (better := next((trial for trial in trials if broken(trial) < len(misfits)), None)) is None:
            # One constraint may be about several axes, each of which must move.
            better = next(
                (
                    t
                    for t in (sizes | dict.fromkeys(involved, size) for size in _near(1, units))
                    if broken(t) < len(misfits)
                ),
                None,
            )
        if better is None:
            return None
        sizes = better
    return complete


def _near(size: int, units: set[int]) -> list[int]:
    multiples = [-(-size // unit) * unit + extra for unit in units if unit > 0 for extra in (0, 1)]
    candidates = {*range(max(size - _NEAREST, 1), size + _NEAREST), *multiples, *(unit for unit in units if unit > 0)}
    return sorted(candidates - {0}, key=lambda other: abs(other - size - 0.25))


def shape_of(
    operand: Input, pattern: Pattern, sizes: Mapping[str, int], sketch: Sketch, random: Random, broadcasts: bool
) -> Shape:
    named = [axis for axis in pattern.names if axis != LEADING]
    leading = list(sketch.leading) if LEADING in pattern.names else []
    if pattern.placed_by:
        place = sketch.params[pattern.placed_by]
        # A kernel that does not take the parameter has its default, for which the rank may be too low.
        leading += [1] * (max(place, -1 - place) - len(leading) if isinstance(place, int) else 0)
        leading.insert(axes_of(len(leading) + 1, place)[0] if isinstance(place, int) else len(leading), sizes[named[0]])
        return tuple(leading)
    if pattern.optional and not pattern.optional & sketch.sizes.keys() and random.random() < _VECTORS:
        return tuple(sizes[axis] for axis in named if axis not in pattern.optional)
    axes = [(LEADING, size) for size in leading] + [(axis, sizes[axis]) for axis in named]
    stretching = operand.broadcasts.split() if broadcasts and random.random() < _STRETCHED else []
    axes = [(axis, 1 if axis in stretching and random.random() < 0.5 else size) for axis, size in axes]
    while axes and axes[0][0] in stretching and axes[0][1] == 1 and random.random() < 0.7:
        del axes[0]
    return tuple(size for _, size in axes)


def benchmark_call(spec: Spec, dtype: DType, benchmark: Benchmark) -> tuple[list[Shape], dict[str, Any]]:
    """The shapes and parameters. An input without a shape takes what follows from the others, unless it is a mask."""
    for name in benchmark.params.keys() - spec.parameters.keys():
        raise unknown("parameter", name, spec.parameters)
    params = {name: param.candidates[0] for name, param in spec.parameters.items() if param.required}
    params |= {name: spec.parameters[name].read(name, value) for name, value in benchmark.params.items()}
    program = program_for(spec, dtype, spec.defaults | params, [True] * len(spec.inputs))
    names = tuple(operand.name for operand in program.operands)
    for name in benchmark.shapes.keys() - set(names):
        raise unknown("input", name, names)
    binding = program.bind(names, list(map(benchmark.shapes.get, names)), spec.defaults | params)[0]
    pairs = list(zip(program.operands, program.inputs, strict=True))
    pairs = pairs[:-1] if pairs[-1][0].mask and pairs[-1][0].optional and names[-1] not in benchmark.shapes else pairs
    return [benchmark.shapes.get(x.name) or binding.shape_of(binding.parts(*axes.names)) for x, axes in pairs], params
