"""Collects the instructions of one gather, with the numbers and the lines that they read.

Sizes, strides and parameters never enter an instruction, so one compiled kernel serves every call of a formula.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from backends.expressions.gathers import Instruction
from conformance.spec.axes import Label
from conformance.spec.dtypes import BOOL, INT64, KINDS, UINT64, DType


class Node(NamedTuple):
    """A value that the kernel computes."""

    place: int
    dtype: DType


@dataclass(frozen=True)
class Affine:
    """An integer that moves by a fixed step with each of some axes of the result, and with each of some counters."""

    steps: tuple[tuple[Label | Node, int], ...]
    start: int = 0

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.steps, self.start + other)
        steps = dict(self.steps)
        for variable, step in other.steps:
            steps[variable] = steps.get(variable, 0) + step
        return Affine(tuple(steps.items()), self.start + other.start)

    def __mul__(self, factor: int) -> "Affine":
        return Affine(tuple((variable, step * factor) for variable, step in self.steps), self.start * factor)

    __radd__, __rmul__ = __add__, __mul__


Constant = int | Fraction | float
Term = Node | Affine | Constant


def is_integer(term: Term) -> bool:
    return KINDS[term.dtype] != "float" if isinstance(term, Node) else isinstance(term, int | Affine)


class Assembly:
    def __init__(self, real: DType) -> None:
        self.real = real
        self.instructions: dict[Instruction, Node] = {}
        self.numbers: list[tuple[int | float, DType]] = []
        self.lines: list[Affine] = []
        """After that of the result."""

    def add(self, function: str, dtype: DType, *arguments: Node, constant: Any = None) -> Node:
        instruction = Instruction(function, dtype, tuple(argument.place for argument in arguments), constant)
        return self.instructions.setdefault(instruction, Node(len(self.instructions), dtype))

    def literal(self, value: float, dtype: DType) -> Node:
        return self.add("literal", dtype, constant=value)

    def number_index(self, value: Constant, dtype: DType) -> int:
        self.numbers.append((float(value) if KINDS[dtype] == "float" else int(value), dtype))
        return len(self.numbers) - 1

    def node(self, term: Term, dtype: DType) -> Node:
        if isinstance(term, Affine):
            term = self._moving(term)
        if not isinstance(term, Node):
            if dtype == BOOL:
                return self.literal(bool(term), BOOL)
            return self.add("number", dtype, constant=self.number_index(term, dtype))
        return term if term.dtype == dtype else self.add("convert", dtype, term)

    def _moving(self, affine: Affine) -> Node:
        counters = {variable: step for variable, step in affine.steps if isinstance(variable, Node)}
        self.lines.append(Affine(tuple(pair for pair in affine.steps if pair[0] not in counters), affine.start))
        return self.plus_multiples(self.add("line", INT64, constant=len(self.lines)), counters)

    def plus_multiples(self, total: Node, factors: Mapping[Node, int]) -> Node:
        for node, factor in factors.items():
            total = self.apply("add", [total, self.apply("multiply", [node, factor])])
        return total

    def common_dtype(self, terms: Sequence[Term]) -> DType:
        if not all(map(is_integer, terms)):
            return self.real
        return UINT64 if any(isinstance(term, Node) and term.dtype == UINT64 for term in terms) else INT64

    def apply(self, function: str, terms: Sequence[Term], result: DType | None = None) -> Node:
        """A function whose arguments share a dtype, as its result does unless that is given."""
        dtype = self.common_dtype(terms)
        return self.add(function, result or dtype, *(self.node(term, dtype) for term in terms))

    def where(self, condition: Term, first: Term, second: Term) -> Term:
        if not isinstance(condition, Node | Affine):
            return first if condition else second
        arms = (first, second)
        are_truths = all(arm.dtype == BOOL if isinstance(arm, Node) else arm in (0, 1) for arm in arms)
        dtype = BOOL if are_truths else self.common_dtype(arms)
        return self.add("where", dtype, self.node(condition, BOOL), *(self.node(arm, dtype) for arm in arms))
