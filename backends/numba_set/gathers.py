"""Runs a gather, a vector of neighbouring results at a time."""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from backends.calls import Run
from backends.expressions.gathers import RESULT_LINE, Gather, Reader
from backends.expressions.values import Number, Value, where
from backends.formulas.stages import GatherPlan
from backends.numba_set import threads
from backends.numba_set.compiler import driver, loop_address
from backends.numba_set.emitting import Registers, at, counting, word
from backends.numba_set.functions import FunctionLanes
from backends.numba_set.lanes import I32, I64
from backends.numba_set.memory import address_of, call, data_of, keep_alive, offset_of, peek
from conformance.spec.dtypes import INT64, DType

_WIDTH = 8
_RUN = 1024
"""The results in one unit of work."""

# A plan is these numbers, the sizes of the outer axes, a record for each line, and the gather's numbers.
_LOOP, _COLUMNS, _OUTER_RANK, _LINES, _NUMBERS, _SIZES = range(6)
_START, _STEP, _OUTER_STEPS = range(3)


class _VectorReader(Reader):
    def __init__(self, builder: ir.IRBuilder, gather: Gather, addresses: ir.Value, lines: ir.Value, numbers: ir.Value):
        self.trace = self._lanes = FunctionLanes(builder, _WIDTH)
        self._builder, self._dtypes, self._numbers = builder, (*gather.operands, gather.result), numbers
        self._addresses = [word(builder, addresses, operand) for operand in range(len(self._dtypes))]
        self._lines = [self._lanes.splat(word(builder, lines, k), INT64) for k in range(2 * gather.line_count)]

    def move_to(self, first: ir.Value, count: ir.Value) -> None:
        """Lanes past the end repeat the last result, so that they touch nothing else."""
        lanes = self._lanes
        columns, last = lanes.splat(first, INT64) + lanes.lane_numbers(INT64), lanes.splat(count, INT64) - 1
        self._columns = where(columns < last, columns, last)

    def number(self, index: int, dtype: DType) -> Value:
        bits = self._lanes.splat(word(self._builder, self._numbers, index), INT64)
        return bits.to(np.dtype(f"i{dtype.itemsize}")).view(dtype)

    def line(self, index: int) -> Value:
        return self._lines[2 * index + _START] + self._lines[2 * index + _STEP] * self._columns

    def load(self, operand: int, offset: Value) -> Number:
        builder, (are_apart, address, room, elements) = self._builder, self._locate(operand, offset)
        with builder.if_then(are_apart):
            vector = room.type.pointee(ir.Undefined)
            for lane, element in enumerate(elements()):
                vector = builder.insert_element(vector, builder.load(element, align=1), I32(lane))
            builder.store(vector, room)
        return self._lanes.load(address, self._dtypes[operand])

    def store(self, offset: Value, result: Number) -> None:
        builder, (are_apart, address, room, elements) = self._builder, self._locate(len(self._dtypes) - 1, offset)
        self._lanes.store(address, result, self._dtypes[-1])
        with builder.if_then(are_apart):
            vector = builder.load(room)
            for lane, element in enumerate(elements()):
                builder.store(builder.extract_element(vector, I32(lane)), element, align=1)

    def _locate(self, operand: int, offset: Value) -> tuple[ir.Value, ir.Value, ir.Value, Callable[[], list[ir.Value]]]:
        """Whether the lanes lie apart, the address of their vector, the room that then holds it, and their pointers."""
        builder, lanes, size = self._builder, self._lanes, self._dtypes[operand].itemsize
        kind, first = ir.IntType(8 * size), builder.extract_element(offset.code, I32(0))
        are_apart = lanes.any(offset != lanes.splat(first, INT64) + lanes.lane_numbers(INT64))
        room = cgutils.alloca_once(builder, ir.VectorType(kind, _WIDTH))
        address = builder.select(
            are_apart, builder.ptrtoint(room, I64), at(builder, self._addresses[operand], first, size)
        )

        def elements() -> list[ir.Value]:
            offsets = [builder.extract_element(offset.code, I32(lane)) for lane in range(_WIDTH)]
            return [
                builder.inttoptr(at(builder, self._addresses[operand], x, size), kind.as_pointer()) for x in offsets
            ]

        return are_apart, address, room, elements

    def repeat(self, count: int, start: Value, turn: Callable[[Value, Value], Value]) -> Value:
        total = Registers(self._lanes, [start])
        with counting(self._builder, word(self._builder, self._numbers, count)) as counter:
            total.set([turn(total.get()[0], self._lanes.splat(counter, INT64))])
        return total.get()[0]


@cache
def _loop(gather: Gather) -> int:
    """`loop(count, the operands' addresses, each line's start and step, the numbers)`."""

    def emit(builder: ir.IRBuilder, arguments: list[ir.Value]) -> None:
        count, reader = arguments[0], _VectorReader(builder, gather, *arguments[1:4])
        with counting(builder, count, _WIDTH) as first:
            reader.move_to(first, count)
            reader.store(reader.line(RESULT_LINE), gather.compute(reader))

    return loop_address(gather.name, emit)


def _run_rows(plan: Any, first: int, last: int, identities: int, operands: int) -> None:
    """`identities` is the id of an array that holds the id of each operand."""
    rank, runs = plan[_OUTER_RANK], -(-plan[_COLUMNS] // _RUN)
    table = np.empty(operands + 2 * plan[_LINES], np.int64)
    for operand in range(operands):
        table[operand] = data_of(peek(data_of(identities) + 8 * operand))
    for unit in range(first, last):
        row, column = unit // runs, unit % runs * _RUN
        for line in range(plan[_LINES]):
            record, entry = _SIZES + rank + line * (_OUTER_STEPS + rank), operands + 2 * line
            start = plan[record + _START] + offset_of(plan, row, _SIZES, record + _OUTER_STEPS, rank)
            table[entry + _START], table[entry + _STEP] = start + column * plan[record + _STEP], plan[record + _STEP]
        tables = (address_of(table, 0), address_of(table, operands), address_of(plan, plan[_NUMBERS]))
        call(plan[_LOOP], (min(_RUN, plan[_COLUMNS] - column), *tables))
    keep_alive(table)


def prepare(gather: Gather, layout: GatherPlan) -> Run:
    *outer, columns = layout.loop.shape
    numbers = [_loop(gather), columns, len(outer), gather.line_count, 0, *outer]
    for start, steps in zip(layout.starts, layout.loop.strides, strict=True):
        numbers += [start, steps[-1], *steps[:-1]]
    numbers[_NUMBERS] = len(numbers)
    run = partial(driver(_run_rows, allocates=True), np.array([*numbers, *layout.number_words], np.int64))
    units = prod(outer) * -(-columns // _RUN)
    pieces = threads.pieces_for(layout.work, units)

    def run_all(*arrays: Any) -> None:
        identities = np.array(list(map(id, arrays)), np.int64)
        threads.split(units, pieces, lambda _, first, last: run(first, last, id(identities), len(arrays)))

    return run_all
