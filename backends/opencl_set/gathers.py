"""Launches gathers, with a work-item for each result on a GPU, and for each run of them on a CPU."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from backends.calls import Run
from backends.expressions.gathers import RESULT_LINE, Gather, Reader
from backends.expressions.values import Number, Value
from backends.formulas.stages import GatherPlan
from backends.layout import NARROW_INDEX_LIMIT
from backends.opencl_set import templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.source import Source, stored_type, type_name
from conformance.spec.dtypes import FLOAT32, INT64, DType, is_inexact

_CPU_RUN = 256


class _SourceReader(Source, Reader):
    def __init__(self, gather: Gather, workarounds: dict[str, Any]) -> None:
        super().__init__(1, workarounds)
        self.trace, self._operands = self, gather.operands

    def number(self, index: int, dtype: DType) -> Value:
        if dtype == FLOAT32:
            return self.define(f"as_float((int)numbers[{index}])", dtype)
        return self.define(f"{'as_double' * is_inexact(dtype)}(numbers[{index}])", dtype)

    def line(self, index: int) -> Value:
        return self.given(f"line{index}", INT64)

    def load(self, operand: int, offset: Value) -> Number:
        return self.decode(f"x{operand}[{offset.code}]", self._operands[operand])

    def repeat(self, count: int, start: Value, turn: Callable[[Value, Value], Value]) -> Value:
        total, counter, outside = f"total{count}", f"counter{count}", dict(self._seen)
        self._lines.append(f"{type_name(start.dtype)} {total} = {start.code};")
        self._lines.append(f"for (long {counter} = 0; {counter} < numbers[{count}]; {counter}++) {{")
        result = turn(self.given(total, start.dtype), self.given(counter, INT64))
        self._lines.append(f"{total} = {result.code}; }}")
        # The loop's variables go out of scope with it.
        self._seen = outside
        return self.given(total, start.dtype)


def _run_length(device: Device) -> int:
    return _CPU_RUN if device.is_cpu else 1


@cache
def _kernel(device: Device, gather: Gather, wide_index: bool) -> Any:
    names, lines = [*(f"x{k}" for k in range(len(gather.operands))), "out"], range(gather.line_count)
    pointers = [f"global const {stored_type(dtype)} *restrict x{k}" for k, dtype in enumerate(gather.operands)]
    parameters = ", ".join([*pointers, f"global {stored_type(gather.result)} *restrict out"])
    text = templates.preamble(
        device, wide_index, (), RUN=_run_length(device), OPERAND_COUNT=len(names), LINE_COUNT=gather.line_count,
        PARAMETERS=parameters, ARGUMENTS=", ".join(f"{name} + plan.starts[{k}]" for k, name in enumerate(names)),
        LINES_AT_COLUMN=", ".join(f"lines[{k}] + column * table[LINE_COUNT + {k}]" for k in lines),
    )  # fmt: skip
    reader = _SourceReader(gather, device.workarounds)
    stores = reader.encode(gather.compute(reader), gather.result, "y")
    head = f"INLINE void result_at(PARAMETERS, {', '.join(f'long line{k}' for k in lines)}, global const long *numbers)"
    text += reader.function(head, f"{stored_type(gather.result)} y;", *stores, f"out[line{RESULT_LINE}] = y;")
    return device.kernel(text + templates.template("gather"), "gather")


def prepare(device: Device, gather: Gather, plan: GatherPlan) -> Run:
    *outer, columns = plan.loop.shape
    *outer_steps, steps = zip(*plan.loop.strides, strict=True)
    words = [*plan.starts, *steps]
    for size, of_axis in zip(outer[::-1], outer_steps[::-1], strict=True):
        words += [size, *of_axis]
    table = DeviceArray.upload(device, np.array([*words, *plan.number_words], np.int64))
    runs = -(-columns // _run_length(device))
    units, group = prod(outer) * runs, 1 if device.is_cpu else device.group_size
    kernel = _kernel(device, gather, units > NARROW_INDEX_LIMIT)
    arguments = (templates.packed_indices([units, runs, columns, len(outer), len(words)], True), table.buffer)

    def run(*arrays: DeviceArray) -> None:
        starts = templates.starts_of(arrays, [0] * len(arrays))
        device.launch(kernel, arrays, starts, arguments, -(-units // group), group)

    return run
