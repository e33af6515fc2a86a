"""Turns the steps that lead to one array into the instructions of one kernel."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

from backends.expressions.gathers import Gather
from backends.expressions.values import INT32, working_dtype
from backends.formulas.assembly import Affine, Assembly, Node, Term, is_integer
from conformance.spec.axes import Binding, Label
from conformance.spec.catalogue import catalogue
from conformance.spec.codes import CODE_SIGNATURES, INTEGER, REAL
from conformance.spec.dtypes import BOOL, INT64, UINT64, DType, integer_range, is_inexact
from conformance.spec.program import Program
from conformance.spec.steps import COMPARISONS, ON_INTEGERS, Complex, Step

_FEWEST_TILED = 4
"""With so many rows and columns, writing out the operands for the tiled contraction takes less time than a loop."""
_COMBINED_BY = {"sum": "add", "mean": "add", "contract": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


class Buffer(NamedTuple):
    """An operand, a result or a temporary."""

    slot: int
    """Its place among the arrays of a run."""
    dtype: DType
    labels: tuple[Label, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """They count elements."""


@dataclass(frozen=True)
class _Place:
    """Where a step is evaluated."""

    positions: tuple[tuple[Label, Term], ...]
    walked: frozenset[str]
    """The axes that the kernel's elements and its open loops run along."""
    inside: Node | None = None
    """Whether every gather on the way here is within its axis. Where it is not, a load reads the first element."""

    def moved(self, positions: Mapping[Label, Term]) -> "_Place":
        return replace(self, positions=tuple((dict(self.positions) | dict(positions)).items()))


def _computed_dtype(stored: DType, real: DType) -> DType:
    """What a formula holds an element in."""
    return real if is_inexact(stored) else stored if stored in (BOOL, UINT64) else INT64


class Kernel:
    """One pass over the elements of an array. `buffer_of` gives any step that an earlier pass must compute."""

    def __init__(
        self, program: Program, binding: Binding, real: DType, buffer_of: Callable[[Step], Buffer], *, is_map: bool
    ) -> None:
        """The loads of a map have no offsets, since a set's elementwise kernels find the elements."""
        self._program, self._binding, self._buffer_of, self._is_map = program, binding, buffer_of, is_map
        self.assembly = Assembly(real)
        self.operands: list[Buffer] = []
        self._known: dict[tuple[Step, _Place], Term] = {}

    def compute(self, steps: Sequence[Step]) -> list[Term]:
        labels = self._binding.parts(*steps[0].axes)
        place = _Place(tuple((label, Affine(((label, 1),))) for label in labels), frozenset(steps[0].axes))
        return [self._value(step, place) for step in steps]

    def dtype_of(self, term: Term) -> DType:
        return term.dtype if isinstance(term, Node) else self.assembly.common_dtype([term])

    def finished(self, terms: Sequence[Term], result: DType) -> Gather:
        roots = tuple(self.assembly.node(term, self.dtype_of(term)).place for term in terms)
        return Gather(tuple(self.assembly.instructions), roots, tuple(x.dtype for x in self.operands), result)

    def _value(self, step: Step, place: _Place) -> Term:
        if (step, place) not in self._known:
            self._known[step, place] = self._computed(step, place)
        return self._known[step, place]

    def _computed(self, step: Step, place: _Place) -> Term:
        match step.function:
            case "number":
                return step.constant
            case "undefined":
                return 0
            case "size":
                return self._binding.sizes[step.over[0]]
            case "position":
                return self._position(step.axes[0], place)
            case "input":
                return self._load(self._buffer_of(step), place, Complex._fields.index(step.constant[1]))
            case "at":
                return self._gathered(step, place)
            case "product":
                return self._product(step.arguments, place)
            case "where":
                return self._choice(step, place)
        if step.over:
            is_looped = loops_in_place(step, self._program, self._binding) and place.walked <= set(step.axes)
            return self._looped(step, place) if is_looped else self._load(self._buffer_of(step), place)
        return self._function(step, [self._value(argument, place) for argument in step.arguments])

    def _position(self, axis: str, place: _Place) -> Term:
        total: Term = 0
        for label in self._binding.parts(axis):
            total = self._sum(self._multiplied([total, self._binding.extents[label]]), dict(place.positions)[label])
        return total

    def _load(self, buffer: Buffer, place: _Place, part: int = 0) -> Term:
        assembly, dtype = self.assembly, _computed_dtype(buffer.dtype, self.assembly.real)
        if 0 in buffer.shape:
            return assembly.literal(0, dtype)
        if buffer not in self.operands:
            self.operands.append(buffer)
        source = (self.operands.index(buffer), part)
        if self._is_map:
            return assembly.add("load", dtype, constant=source)
        moving, computed = Affine(()), dict[Node, int]()
        for label, size, stride in zip(buffer.labels, buffer.shape, buffer.strides, strict=True):
            position, stride = dict(place.positions)[label], stride if size > 1 else 0
            if isinstance(position, Node):
                computed[position] = computed.get(position, 0) + stride
            else:
                moving += (position if isinstance(position, Affine) else int(position)) * stride
        offset = assembly.plus_multiples(assembly.node(moving, INT64), computed)
        if place.inside:
            offset = assembly.add("where", INT64, place.inside, offset, assembly.literal(0, INT64))
        return assembly.add("load", dtype, offset, constant=source)

    def _gathered(self, step: Step, place: _Place) -> Term:
        assembly, (source, outside, *indices) = self.assembly, step.arguments
        positions, checks = dict[Label, Term](), []
        for axis, index_step in zip(step.over, indices, strict=True):
            index = self._value(index_step, place)
            index = assembly.node(index, INT64) if isinstance(index, Node) or not is_integer(index) else index
            checks.append(assembly.apply("is_within", [index, self._binding.sizes[axis]], BOOL))
            labels = self._binding.parts(axis)
            for label in reversed(labels[1:]):
                positions[label] = assembly.apply("remainder", [index, self._binding.extents[label]])
                index = assembly.apply("floor_divide", [index, self._binding.extents[label]])
            positions |= dict.fromkeys(labels[:1], index)

        def both(first: Node, second: Node) -> Node:
            return assembly.add("bitwise_and", BOOL, first, second)

        within = reduce(both, checks)
        inside = both(place.inside, within) if place.inside else within
        taken = self._value(source, replace(place.moved(positions), inside=inside))
        return taken if outside.function == "undefined" else assembly.where(within, taken, self._value(outside, place))

    def _choice(self, step: Step, place: _Place) -> Term:
        condition, *arms = step.arguments
        if len(defined := [arm for arm in arms if arm.function != "undefined"]) == 1:
            return self._value(defined[0], place)
        holds = self._value(condition, place)
        if not isinstance(holds, Node | Affine):
            return self._value(arms[0] if holds else arms[1], place)
        return self.assembly.where(holds, *(self._value(arm, place) for arm in arms))

    def _looped(self, step: Step, place: _Place) -> Term:
        assembly, counters = self.assembly, {}
        for label in self._binding.parts(*step.over):
            count = assembly.number_index(self._binding.extents[label], INT64)
            counters[label] = assembly.add("counter", INT64, constant=count), count
        positions = {label: Affine(((counter, 1),)) for label, (counter, _) in counters.items()}
        term = self._product(step.arguments, replace(place.moved(positions), walked=place.walked | set(step.over)))
        dtype = assembly.common_dtype([term])
        least, greatest = (-math.inf, math.inf) if is_inexact(dtype) else integer_range(dtype)
        start = assembly.literal({"prod": 1, "min": greatest, "max": least}.get(step.function, 0), dtype)
        total = assembly.node(term, dtype)
        for counter, count in reversed(counters.values()):
            total = assembly.add("fold", dtype, counter, start, total, constant=(_COMBINED_BY[step.function], count))
        terms = math.prod(self._binding.sizes[axis] for axis in step.over)
        return self._quotient(total, terms) if step.function == "mean" else total

    def _product(self, factors: Sequence[Step], place: _Place) -> Term:
        """A reciprocal among the factors becomes a division, which rounds once."""
        divisors = [self._value(factor.arguments[0], place) for factor in factors if factor.function == "inverse"]
        others = [self._value(factor, place) for factor in factors if factor.function != "inverse"]
        return reduce(self._quotient, divisors, self._multiplied(others))

    def _multiplied(self, terms: Sequence[Term]) -> Term:
        moving = [term for term in terms if isinstance(term, Node | Affine)]
        constants = [term for term in terms if not isinstance(term, Node | Affine)]
        if not moving or (len(moving) == 1 and isinstance(moving[0], Affine) and all(map(is_integer, constants))):
            return reduce(operator.mul, terms, 1)
        return reduce(lambda a, b: self.assembly.apply("multiply", [a, b]), [*moving, *constants])

    def _quotient(self, dividend: Term, divisor: Term) -> Term:
        assembly = self.assembly
        return assembly.apply("divide", [assembly.node(term, assembly.real) for term in (dividend, divisor)])

    def _sum(self, first: Any, second: Any) -> Term:
        are_constants = not isinstance(first, Node | Affine) and not isinstance(second, Node | Affine)
        if are_constants or (isinstance(first, int | Affine) and isinstance(second, int | Affine)):
            return first + second
        return self.assembly.apply("add", [first, second])

    def _function(self, step: Step, terms: list[Term]) -> Term:
        assembly, function = self.assembly, step.function
        match function, terms:
            case "stored", [term]:
                return term
            case "additive", [mask]:
                return assembly.where(mask, 0, -math.inf) if isinstance(mask, Node) and mask.dtype == BOOL else mask
            case "add", [first, second]:
                return self._sum(first, second)
            case "negative", [term] if not isinstance(term, Node):
                return term * -1
            case "inverse", [term]:
                return self._quotient(1, term)
            case "floor_divide" | "remainder", [dividend, 0] if is_integer(dividend):
                return 0
            case _ if function in ON_INTEGERS and all(isinstance(term, int) for term in terms):
                return ON_INTEGERS[function](*terms)
            case "floor_divide" | "remainder", [dividend, int(divisor)] if _is_shift(step) and is_integer(dividend):
                if function == "remainder":
                    return assembly.apply("bitwise_and", [dividend, divisor - 1])
                return assembly.apply("shift_right", [dividend, divisor.bit_length() - 1])
        if function in CODE_SIGNATURES:
            (kinds, result), dtypes = CODE_SIGNATURES[function], {INTEGER: INT64, REAL: assembly.real}
            return assembly.add(function, dtypes[result], *map(assembly.node, terms, map(dtypes.__getitem__, kinds)))
        if function in COMPARISONS:
            return assembly.apply(function, terms, BOOL)
        return self._op(function, terms, dict(step.constant or ()))

    def _op(self, function: str, terms: list[Term], params: Mapping[str, Any]) -> Node:
        """Any other elementwise op, with the dtypes that its spec gives it."""
        assembly, spec = self.assembly, catalogue().find(function)
        if spec is None:
            return assembly.apply(function, [assembly.node(term, assembly.real) for term in terms])
        dtype, params = assembly.common_dtype(terms), spec.defaults | dict(params)
        dtype = dtype if dtype in spec.supported else assembly.real
        operands = list(map(assembly.node, terms, map(working_dtype, spec.input_dtypes(dtype))))
        numeric, fixed = {}, []
        for name, param in spec.parameters.items():
            value = param.choices.index(params[name]) if param.type == "choice" else params[name]
            if param.type != "dtype":
                numeric[name] = assembly.node(value, assembly.real if param.type in ("float", "scale") else INT32)
            if param.type in ("dtype", "choice"):
                fixed.append((name, value if param.type == "dtype" else param.choices))
        result = _computed_dtype(spec.result_dtypes(dtype, params)[0], assembly.real)
        return assembly.add(spec.name, result, *operands, *numeric.values(), constant=(tuple(numeric), tuple(fixed)))


def _is_shift(division: Step) -> bool:
    """Whether the formula itself states a divisor that is a power of two, as block formats do."""
    divisor = division.arguments[1]
    return divisor.function == "number" and divisor.constant > 0 and divisor.constant.bit_count() == 1


class Contraction(NamedTuple):
    """The axes of a contraction, by their part in a product of matrices."""

    batch: list[Label]
    rows: list[Label]
    columns: list[Label]
    inner: list[Label]

    @classmethod
    def of(cls, step: Step, binding: Binding) -> "Contraction":
        first, second = (binding.parts(*(axis for axis in x.axes if axis in step.axes)) for x in step.arguments)
        batch = [label for label in first if label in second]
        rows, columns = ([label for label in labels if label not in batch] for labels in (first, second))
        return cls(batch, rows, columns, binding.parts(*step.over))


def loops_in_place(step: Step, program: Program, binding: Binding) -> bool:
    """Whether a fold is a loop inside a kernel, so that its terms are never stored.

    Those are folds of windows or blocks, and contractions that use each element of one operand only a few times, as
    decoding does with packed weights. Other folds go to the set's tuned kernels.
    """
    if step.function == "contract":
        axes = Contraction.of(step, binding)
        return min(math.prod(binding.shape_of(side)) for side in (axes.rows, axes.columns)) < _FEWEST_TILED
    return step.function in _COMBINED_BY and all(axis in (*program.derived, *program.taps) for axis in step.over)
