"""The inner loop of a scan, reduction or softmax: one compiled function with a few modes.

It works on `rows` rows of `vectors` vectors, and keeps a state for each lane. Lanes are either separate lines,
or pieces of one line that are merged at the end.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from backends.expressions.convert import astype
from backends.expressions.folds import FOLDS, SCALARS, Fold, State
from backends.expressions.values import Value, constant, where
from backends.numba_set.compiler import loop_address
from backends.numba_set.functions import FUNCTIONS
from backends.numba_set.lanes import I64, Lanes, register_bytes
from backends.numba_set.loops import Loop, at
from conformance.spec.dtypes import FLOAT64, INT64, NAMES, DType, is_inexact

RESET, ABSORB, MERGE, FINISH, JOIN, SCAN_ROWS, SCAN_LINE = range(7)
HEADER_BYTES = 64
"""A state block starts with float64s: the SCALARS, then whether a scan is inclusive."""
LANE_BYTES = 24
"""Room for the largest state."""
_INT32 = np.dtype("int32")


@cache
def fold_loop(op: str, family: str, stored: DType, dtype: DType, result: DType) -> Loop:
    """`loop(mode, state, rows, vectors, x, its row stride, out, its row stride, index, valid)`.

    `index` is that of the first element in its line. `valid` is 0 if lanes are separate lines, and otherwise
    the number of lanes that hold elements.
    """
    fold = FOLDS[op](dtype, result, widen=True)
    widest = max(fold.element.itemsize, *(own.itemsize for _, own in fold.identity))
    width = 8 if family == "scan" else min(4 * register_bytes() // widest, 32)
    name = " ".join([op, *(NAMES[own] for own in (stored, dtype, result))])

    def emit(builder: ir.IRBuilder, arguments: list[ir.Value]) -> None:
        _FoldEmitter(Lanes(builder, width, FUNCTIONS), fold, stored, arguments).emit(family)

    return Loop(loop_address(name, emit), width)


class _FoldEmitter:
    def __init__(self, lanes: Lanes, fold: Fold, stored: DType, arguments: list[ir.Value]) -> None:
        self._lanes, self._builder, self._fold, self._stored = lanes, lanes.builder, fold, stored
        self._mode, self._block, self._rows, self._vectors = arguments[:4]
        self._x, self._x_pitch, self._out, self._out_pitch, self._index, self._valid = arguments[4:]
        header = self._builder.inttoptr(self._block, ir.DoubleType().as_pointer())
        numbers = [self._builder.load(self._builder.gep(header, [I64(i)])) for i in range(len(SCALARS) + 1)]
        real = fold.real if is_inexact(fold.real) else FLOAT64
        self._scalars = {
            name: lanes.splat(number, FLOAT64).to(real) for name, number in zip(SCALARS, numbers, strict=False)
        }
        self._inclusive = lanes.splat(numbers[-1], FLOAT64) != 0
        self._identity = tuple(constant(lanes, number, dtype) for number, dtype in fold.identity)

    def emit(self, family: str) -> None:
        modes: dict[int, Callable[[ir.Value], None]] = {
            RESET: lambda vector: self._save(self._block, vector, self._identity)
        }
        if family == "scan":
            modes |= {SCAN_ROWS: self._over_rows(self._scan_row), SCAN_LINE: self._over_rows(self._scan_line)}
        else:
            finish = self._over_rows(self._finish_elements) if family == "softmax" else self._finish_lines
            modes |= {ABSORB: self._absorb, MERGE: self._merge, JOIN: self._join, FINISH: finish}
        for mode, body in modes.items():
            with (
                self._builder.if_then(self._builder.icmp_signed("==", self._mode, I64(mode))),
                cgutils.for_range(self._builder, self._vectors) as loop,
            ):
                body(loop.index)

    def _slots(self, block: ir.Value, vector: ir.Value) -> list[ir.Value]:
        first = at(self._builder, block, vector, LANE_BYTES * self._lanes.width)
        return [
            self._builder.add(first, I64(HEADER_BYTES + 8 * self._lanes.width * i)) for i in range(len(self._identity))
        ]

    def _restore(self, block: ir.Value, vector: ir.Value) -> State:
        slots = zip(self._slots(block, vector), self._identity, strict=True)
        return tuple(self._lanes.load(slot, like.dtype) for slot, like in slots)  # type: ignore[misc]

    def _save(self, block: ir.Value, vector: ir.Value, state: State) -> None:
        for slot, value in zip(self._slots(block, vector), state, strict=True):
            self._lanes.store(slot, value, value.dtype)

    def _over_rows(self, step: Callable[[State, ir.Value, ir.Value], State]) -> Callable[[ir.Value], None]:
        """Keeps the state in registers from row to row."""

        def body(vector: ir.Value) -> None:
            builder = self._builder
            registers = [cgutils.alloca_once_value(builder, value.code) for value in self._restore(self._block, vector)]

            def current() -> State:
                return tuple(
                    Value(self._lanes, builder.load(r), like.dtype)
                    for r, like in zip(registers, self._identity, strict=True)
                )

            with cgutils.for_range(builder, self._rows) as row:
                for register, value in zip(registers, step(current(), row.index, vector), strict=True):
                    builder.store(value.code, register)
            self._save(self._block, vector, current())

        return body

    def _element(self, row: ir.Value, vector: ir.Value) -> object:
        start = at(self._builder, self._x, row, self._x_pitch)
        x = self._lanes.load(at(self._builder, start, vector, self._lanes.width * self._stored.itemsize), self._stored)
        return x if self._stored == self._fold.dtype else astype(x, self._fold.dtype)

    def _write(self, state: State, row: ir.Value, vector: ir.Value, x: object = None) -> None:
        result, start = self._fold.result, at(self._builder, self._out, row, self._out_pitch)
        value = astype(self._fold.finish(state, x, self._scalars), result)
        self._lanes.store(at(self._builder, start, vector, self._lanes.width * result.itemsize), value, result)

    def _lifted(self, row: ir.Value, vector: ir.Value, *, masked: bool) -> State:
        lanes, builder = self._lanes, self._builder
        one_line = builder.icmp_signed("!=", self._valid, I64(0))
        index = lanes.splat(at(builder, self._index, row, builder.select(one_line, I64(lanes.width), I64(1))), INT64)
        index += lanes.lane_numbers(INT64) * lanes.splat(builder.zext(one_line, I64), INT64)
        state = self._fold.lift(self._element(row, vector), index, self._scalars)  # type: ignore[arg-type]
        return (
            where(lanes.lane_numbers(_INT32) < lanes.splat(self._valid, INT64).to(_INT32), state, self._identity)
            if masked
            else state
        )

    def _combine(self, first: State, second: State) -> State:
        return self._fold.combine(first, second, self._scalars)

    def _absorb(self, vector: ir.Value) -> None:
        part_full = self._builder.icmp_unsigned("<", self._builder.sub(self._valid, I64(1)), I64(self._lanes.width - 1))
        with self._builder.if_else(part_full) as branches:
            for branch, masked in zip(branches, (True, False), strict=True):
                with branch:
                    self._over_rows(partial(self._absorb_row, masked=masked))(vector)

    def _absorb_row(self, state: State, row: ir.Value, vector: ir.Value, *, masked: bool) -> State:
        return self._combine(state, self._lifted(row, vector, masked=masked))

    def _shuffled(self, first: State, second: State, order: list[int]) -> State:
        return tuple(self._lanes.shuffle(a, b, order) for a, b in zip(first, second, strict=True))

    def _merge(self, vector: ir.Value) -> None:
        """Every lane gets the state of the whole line."""
        width = self._lanes.width
        registers = self._restore(self._block, vector)
        for bit in range(width.bit_length() - 1):
            registers = self._combine(
                registers, self._shuffled(registers, registers, [lane ^ (1 << bit) for lane in range(width)])
            )
        self._save(self._block, vector, self._shuffled(registers, registers, [0] * width))

    def _join(self, vector: ir.Value) -> None:
        """With the states of another block, which is passed as `x`."""
        self._save(
            self._block, vector, self._combine(self._restore(self._block, vector), self._restore(self._x, vector))
        )

    def _finish_lines(self, vector: ir.Value) -> None:
        self._write(self._restore(self._block, vector), I64(0), vector)

    def _finish_elements(self, state: State, row: ir.Value, vector: ir.Value) -> State:
        self._write(state, row, vector, self._element(row, vector))
        return state

    def _scan_row(self, before: State, row: ir.Value, vector: ir.Value) -> State:
        after = self._combine(before, self._lifted(row, vector, masked=False))
        self._write(where(self._inclusive, after, before), row, vector)
        return after

    def _scan_line(self, carry: State, row: ir.Value, vector: ir.Value) -> State:
        """A prefix within the vector by doubling, so that only the carry waits for the vector before."""
        width, prefix = self._lanes.width, self._lifted(row, vector, masked=True)
        for bit in range(width.bit_length() - 1):
            earlier = [lane - (1 << bit) if lane >= 1 << bit else width + lane for lane in range(width)]
            prefix = self._combine(self._shuffled(prefix, self._identity, earlier), prefix)
        after = self._combine(carry, prefix)
        self._write(
            where(self._inclusive, after, self._shuffled(after, carry, [width, *range(width - 1)])), row, vector
        )
        return self._shuffled(after, after, [width - 1] * width)
