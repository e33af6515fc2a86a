"""Computations that read their operands at positions which they work out, ready for a set to compile.

A gather is a list of instructions that gives one element of its result. It knows no size or stride. Those reach it as
*numbers*, which are the same for every element, and as *lines*, which are affine in the element's position.
"""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from backends.expressions import real_ops
from backends.expressions.maps import Map, expression_for
from backends.expressions.small_floats import CODE_FUNCTIONS
from backends.expressions.values import Choice, Number, Scalars, Trace, Value, constant, from_parts, parts_of, where
from conformance.spec.dtypes import UINT64, DType

RESULT_LINE = 0
"""The line that gives the offset of the result's element."""


class Instruction(NamedTuple):
    function: str
    dtype: DType
    arguments: tuple[int, ...] = ()
    """The places of earlier instructions."""
    constant: Any = None


class Reader(ABC):
    """What a set gives a gather as it is traced."""

    trace: Trace

    @abstractmethod
    def number(self, index: int, dtype: DType) -> Value: ...

    @abstractmethod
    def line(self, index: int) -> Value: ...

    @abstractmethod
    def load(self, operand: int, offset: Value) -> Number:
        """The offset counts elements."""

    @abstractmethod
    def repeat(self, count: int, start: Value, turn: Callable[[Value, Value], Value]) -> Value:
        """`total = turn(total, counter)`, as many times as the number with the index `count` says."""


def _round_away(x: Value) -> Value:
    # Just under a half, or the float below 0.5 would be rounded up by the sum.
    return real_ops.trunc(x + real_ops.copysign(x.like(0.5 - x.format.roundoff / 2), x))


_BESIDES_OPS: dict[str, Callable[..., Value]] = {
    **CODE_FUNCTIONS,
    "where": where,
    "round_away": _round_away,
    "is_within": lambda position, size: position.view(UINT64) < size.view(UINT64),
    "shift_right": operator.rshift,
}


@dataclass(frozen=True)
class Gather:
    instructions: tuple[Instruction, ...]
    roots: tuple[int, ...]
    """The instruction of the result, or those of its real and imaginary parts."""
    operands: tuple[DType, ...]
    """As they lie in memory."""
    result: DType

    @cached_property
    def name(self) -> str:
        return "gather " + hashlib.sha256(repr(self).encode()).hexdigest()[:24]

    @cached_property
    def line_count(self) -> int:
        return 1 + sum(instruction.function == "line" for instruction in self.instructions)

    @cached_property
    def _counters(self) -> list[frozenset[int]]:
        """For each instruction, the loops whose counters it depends on."""
        found: list[frozenset[int]] = []
        for place, instruction in enumerate(self.instructions):
            inherited = frozenset[int]().union(*(found[argument] for argument in instruction.arguments))
            closed = {instruction.arguments[0]} if instruction.function == "fold" else set()
            found.append(frozenset([place]) if instruction.function == "counter" else inherited - closed)
        return found

    def compute(self, reader: Reader) -> Number:
        values: dict[int, Value] = {}

        def trace_within(open_loops: frozenset[int], end: int) -> None:
            """Each instruction is traced in the outermost loop that can hold it."""
            for place, instruction in enumerate(self.instructions[:end]):
                if place in values or not self._counters[place] <= open_loops:
                    continue
                if instruction.function == "fold":
                    values[place] = fold(instruction, open_loops)
                else:
                    values[place] = _applied(instruction, [values[x] for x in instruction.arguments], reader)

        def fold(instruction: Instruction, open_loops: frozenset[int]) -> Value:
            (counter, start, term), (combine, count) = instruction.arguments, instruction.constant

            def turn(total: Value, position: Value) -> Value:
                values[counter] = position
                trace_within(open_loops | {counter}, term + 1)
                return getattr(real_ops, combine)(total, values[term])

            return reader.repeat(count, values[start], turn)

        trace_within(frozenset(), len(self.instructions))
        return from_parts([values[root] for root in self.roots])

    def as_map(self) -> Map:
        """For one whose operands are read at the result's own position, which its loads then do not state."""
        numbers = [instruction for instruction in self.instructions if instruction.function == "number"]
        fields = tuple((number_name(number.constant), number.dtype) for number in numbers)
        return Map(self.name, self.operands, (self.result,), fields, lambda *given: [self.compute(_Loaded(*given))])


def number_name(index: int) -> str:
    return f"number{index}"


class _Loaded(Reader):
    """The operands of a map, which its set has loaded."""

    def __init__(self, operands: Sequence[Number], scalars: Scalars) -> None:
        self.trace, self._operands, self._scalars = parts_of(operands[0])[0].trace, operands, scalars

    def number(self, index: int, dtype: DType) -> Value:
        return self._scalars[number_name(index)]

    def load(self, operand: int, offset: Value | None = None) -> Number:
        return self._operands[operand]

    def line(self, index: int) -> Value:
        raise TypeError("a map does not know its position")

    def repeat(self, count: int, start: Value, turn: Callable[[Value, Value], Value]) -> Value:
        raise TypeError("a map has no loops")


def _applied(instruction: Instruction, arguments: list[Value], reader: Reader) -> Value:
    function, dtype, _, given = instruction
    match function:
        case "literal":
            return constant(reader.trace, given, dtype)
        case "number":
            return reader.number(given, dtype)
        case "line":
            return reader.line(given)
        case "load":
            operand, part = given
            return parts_of(reader.load(operand, *arguments))[part].to(dtype)
        case "convert":
            return arguments[0].to(dtype)
    if function in _BESIDES_OPS:
        return _BESIDES_OPS[function](*arguments).to(dtype)
    # An op's numeric parameters follow its operands. Each of the others is a dtype, or the words of a choice.
    numeric, fixed = given or ((), ())
    operands, values = arguments[: len(arguments) - len(numeric)], arguments[len(arguments) - len(numeric) :]
    keywords: dict[str, Any] = dict(zip(numeric, values, strict=True))
    for name, detail in fixed:
        keywords[name] = Choice(keywords[name], detail) if name in keywords else detail
    expression = expression_for(function, operands[0].dtype)
    assert expression is not None
    return expression(*operands, **keywords).to(dtype)
