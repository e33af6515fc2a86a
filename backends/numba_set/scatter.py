"""Runs scatter_add. One thread adds all the updates of a line, in their order, so the result never varies."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from backends.calls import Call, Run
from backends.numba_set import threads
from backends.numba_set.compiler import driver
from backends.numba_set.memory import peek
from backends.numba_set.raw_lines import accessors, line_of, packed_plan, read_bits, write_bits
from backends.ordering import ScatterPlan, prepare_scatter
from conformance.spec.dtypes import INT64, Array, is_inexact

_SIZE, _IS_FLOAT, _LENGTH, _PICKS = range(1, 5)
_read_float32, _write_float32 = accessors(ir.FloatType(), types.float32)
_read_float64, _write_float64 = accessors(ir.DoubleType(), types.float64)


def _add_lines(plan: Any, first: int, last: int, indices: int, updates: int, sums: int) -> None:
    """The arrays are ids."""
    size, is_float, length = plan[_SIZE], plan[_IS_FLOAT], plan[_LENGTH]
    for line in range(first, last):
        first_index, index_step = line_of(plan, np.int64(0), indices, line)
        first_update, update_step = line_of(plan, np.int64(1), updates, line)
        first_sum, sum_step = line_of(plan, np.int64(2), sums, line)
        for pick in range(plan[_PICKS]):
            index = peek(first_index + pick * index_step)
            # The indices were checked before the call, but another thread may have written to them since.
            index = min(max(index + length if index < 0 else index, 0), length - 1)
            update, total = first_update + pick * update_step, first_sum + index * sum_step
            if not is_float:
                write_bits(total, size, read_bits(total, size) + read_bits(update, size))
            elif size == 4:
                _write_float32(total, _read_float32(total) + _read_float32(update))
            else:
                _write_float64(total, _read_float64(total) + _read_float64(update))


def _prepare_adding(plan: ScatterPlan) -> Run:
    size, lines = plan.dtype.itemsize, plan.lines.across.size
    sizes = (INT64.itemsize, size, size)
    packed = packed_plan([size, is_inexact(plan.dtype), plan.length, plan.picks], plan.lines, sizes)
    return threads.spread(partial(driver(_add_lines), packed), lines, lines * plan.picks, len(sizes), len(sizes))


def prepare(kernels: Any, call: Call[Array]) -> Run:
    return prepare_scatter(kernels, call, _prepare_adding)
