"""A wish for a call of an op with axes, and the shapes that come nearest to it within the op's constraints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, combinations
from math import prod
from typing import Any

from conformance.cases.layout import Layout
from conformance.cases.numbers import Random
from conformance.errors import unknown
from conformance.spec.axes import LEADING, Params, Pattern, Shape
from conformance.spec.dtypes import DType
from conformance.spec.model import Benchmark, Input, Spec
from conformance.spec.program import Program, program_for
from conformance.spec.steps import Step, reachable

USUAL_COST, MOST_COST = 1 << 17, 5 << 19
"""In elementwise steps. The axes that a sketch leaves open keep to the first, and those that it names to the second."""
_TAPS = (1, 3, 3, 1, 3, 2, 5, 7, 4, 9)
_VECTOR_WIDTHS = (8, 16, 32, 64, 128)
_SQUARE_WINDOWS, _EQUAL_TWINS, _WHOLE_VECTORS = 0.65, 0.6, 0.5
"""The shares of cases that have each. Kernels have fast paths for them, and some take nothing else."""
_WITHOUT_OPTIONAL_AXES, _STRETCHED = 0.15, 0.4
_NEAR = 64
_LONGEST_TWIN = 256


@dataclass(frozen=True)
class Sketch:
    values: str
    """The name of a class of values."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    leading: Shape = ()
    pool: Shape = (1, 2, 3)
    """The sizes that the other axes choose from."""
    params: Params = field(default_factory=dict)
    layouts: Mapping[int, Layout] = field(default_factory=dict)
    """By the position of the input. Each describes its last axes."""
    out: Layout | None = None
    variant: int = 0
    cost: int = USUAL_COST


def fitted_sizes(program: Program, sketch: Sketch, random: Random) -> dict[str, int] | None:
    """Of every axis, or None if no call near the sketch meets the constraints."""
    asked, side = sketch.sizes, int(random.choice(_TAPS)) if random.random() < _SQUARE_WINDOWS else None
    sizes = {axis: int(random.choice(sketch.pool)) for axis in program.free_axes}
    sizes |= {axis: side or int(random.choice(_TAPS)) for axis in program.taps}
    innermost = [
        x.names[-1]
        for x, operand in zip(program.inputs, program.operands, strict=True)
        if x.names[1:] and not operand.mask
    ]
    aligned = [axis for axis in innermost if axis in program.free_axes] if random.random() < _WHOLE_VECTORS else []
    sizes |= dict.fromkeys(aligned, int(random.choice(_VECTOR_WIDTHS))) | dict(asked) | {LEADING: prod(sketch.leading)}
    groups = {axis: [axis] for axis in sizes if axis != LEADING}
    for pair in _twins(program):
        first, second = sorted(pair, key=lambda axis: axis not in asked)
        if (
            (random.random() < _EQUAL_TWINS or second in aligned)
            and second not in asked
            and sizes[first] <= _LONGEST_TWIN
        ):
            sizes[second], groups[first], groups[second] = sizes[first], [first, second], [first, second]
    while fitted := mended(program, sizes, asked):
        unasked = [axis for axis in program.free_axes if asked.keys().isdisjoint(groups[axis])]
        cost, choices = program.cost(fitted), []
        if cost > sketch.cost:
            choices = [axis for axis in unasked if sizes[axis] > (_VECTOR_WIDTHS[0] if axis in aligned else 1)]
        if cost > MOST_COST and not choices:
            choices = [axis for axis in (*unasked, *program.taps) if sizes[axis] > 1] or [
                a for a in groups if sizes[a] > 1
            ]
        if not choices:
            return fitted if cost <= MOST_COST else None
        for axis in groups[max(choices, key=sizes.__getitem__)]:
            # An odd size stays odd.
            sizes[axis] = sizes[axis] // 2 | sizes[axis] % 2
    return None


def _twins(program: Program) -> Iterator[tuple[str, str]]:
    """Pairs of axes that have the same place in two inputs, such as the widths of keys and of values."""
    pairs = [
        zip(a.names, b.names, strict=False) for a, b in combinations(program.inputs, 2) if len(a.names) == len(b.names)
    ]
    for pair in dict.fromkeys(chain(*pairs)):
        in_one_input = any(set(pair) <= set(pattern.names) for pattern in program.inputs)
        if not in_one_input and set(pair) <= set(program.free_axes):
            yield pair


def mended(program: Program, sizes: Mapping[str, int], asked: Mapping[str, int]) -> dict[str, int] | None:
    """With the derived sizes. A broken constraint moves one axis, if possible one that was not asked for."""
    sizes = dict(sizes)
    while misfits := program.misfits(complete := dict(sizes)):
        trials = _moves(program, misfits[0][0], sizes, asked)
        if not (sizes := next((trial for trial in trials if len(program.misfits(dict(trial))) < len(misfits)), {})):
            return None
    return complete


def _moves(
    program: Program, constraint: Step, sizes: dict[str, int], asked: Mapping[str, int]
) -> Iterator[dict[str, int]]:
    steps = reachable([constraint])
    steps += reachable(program.derived[axis] for step in steps for axis in step.over if axis in program.derived)
    axes = [axis for axis in sizes if axis != LEADING and asked.get(axis) != 0 and any(axis in x.over for x in steps)]
    units = {*(sizes[axis] for axis in axes), *(abs(step.constant) for step in steps if step.function == "number")} - {
        0
    }
    for axis in sorted(axes, key=lambda axis: (axis in asked, axis in program.taps)):
        yield from (sizes | {axis: size} for size in _near(sizes[axis], units))
    # One constraint may be about several axes, each of which must move.
    for group in ([axis for axis in axes if axis not in asked], axes):
        yield from (sizes | dict.fromkeys(group, size) for size in _near(1, units))


def _near(size: int, units: set[int]) -> list[int]:
    multiples = [-(-size // unit) * unit + extra for unit in units for extra in (0, 1)]
    candidates = {*range(max(size - _NEAR, 1), size + _NEAR), *multiples, *units} - {0}
    return sorted(candidates, key=lambda other: (abs(other - size), other < size))


def shape_of(pattern: Pattern, sizes: Mapping[str, int], sketch: Sketch) -> Shape:
    """With all of its axes, each at its full size."""
    named = [sizes[axis] for axis in pattern.names if axis != LEADING]
    leading = list(sketch.leading) if LEADING in pattern.names else []
    if pattern.placed_by and isinstance(place := sketch.params[pattern.placed_by], int):
        # A kernel that does not take the parameter has its default, for which the rank may be too low.
        leading += [1] * (max(place, -1 - place) - len(leading))
        leading.insert(place % (len(leading) + 1), named.pop())
    return (*leading, *named)


def narrowed(shape: Shape, operand: Input, pattern: Pattern, sketch: Sketch, random: Random, broadcasts: bool) -> Shape:
    """Now and then without its optional axes, or broadcast along those that allow it."""
    named = [axis for axis in pattern.names if axis != LEADING]
    axes = list(zip([LEADING] * (len(shape) - len(named)) + named, shape, strict=True))
    if pattern.optional and pattern.optional.isdisjoint(sketch.sizes) and random.random() < _WITHOUT_OPTIONAL_AXES:
        vector = tuple(size for axis, size in axes if axis not in (LEADING, *pattern.optional))
        return vector if broadcasts or not sketch.leading else shape
    stretching = operand.broadcasts.split() if broadcasts and random.random() < _STRETCHED else []
    axes = [(axis, 1 if axis in stretching and random.random() < 0.5 else size) for axis, size in axes]
    while axes and axes[0][0] in stretching and axes[0][1] == 1 and random.random() < 0.7:
        del axes[0]
    return tuple(size for _, size in axes)


def benchmark_call(spec: Spec, dtype: DType, benchmark: Benchmark) -> tuple[list[Shape], dict[str, Any]]:
    """The shapes and parameters. An input without a shape takes what follows from the others, unless it is a mask."""
    for name in benchmark.params.keys() - spec.parameters.keys():
        raise unknown("parameter", name, spec.parameters)
    params = spec.required_params | {name: spec.parameters[name].read(name, x) for name, x in benchmark.params.items()}
    program = program_for(spec, dtype, spec.defaults | params, [True] * len(spec.inputs))
    names = tuple(operand.name for operand in program.operands)
    for name in benchmark.shapes.keys() - set(names):
        raise unknown("input", name, names)
    binding = program.bind(names, list(map(benchmark.shapes.get, names)), spec.defaults | params)[0]
    pairs = list(zip(program.operands, program.inputs, strict=True))
    pairs = pairs[:-1] if pairs[-1][0].mask and pairs[-1][0].optional and names[-1] not in benchmark.shapes else pairs
    return [benchmark.shapes.get(x.name) or binding.shape_of(binding.parts(*axes.names)) for x, axes in pairs], params
