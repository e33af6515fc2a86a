"""Splits a program into passes: the set's own folds, and a map or a gather for everything between them."""

from collections.abc import Callable, Sequence
from itertools import chain, starmap
from math import prod
from typing import Any, NamedTuple

import numpy as np

from backends.calls import Call, Run
from backends.expressions.gathers import Gather, number_name
from backends.formulas.assembly import Affine
from backends.formulas.lowering import Buffer, Contraction, Kernel, loops_in_place
from backends.layout import Loop, element_strides, plan_walk
from conformance.spec.axes import Label, Shape
from conformance.spec.dtypes import BOOL, FLOAT32, FLOAT64, INT64, KINDS, UINT64, DType, is_inexact, real_dtype
from conformance.spec.steps import FOLDS, REDUCTIONS, Step

_MOST_MAP_INPUTS = 5
"""The Numba set's elementwise driver takes six operands, one of which is the result."""
_ON_INTEGERS = ("sum", "prod", "min", "max", "argmin", "argmax", "cumsum", "cumprod", "cummin", "cummax")
_SHORTEST_ROW = 4
Stage = Callable[[list[Any]], None]


class GatherPlan(NamedTuple):
    loop: Loop
    """Its strides are the steps of each line."""
    starts: Shape
    """Of each line."""
    number_words: Sequence[int]
    """The bits of each number, in the low end of an int64."""
    work: int
    """About how many elements it reads."""


class Stages:
    """The passes of one call. Its arrays are the inputs, then the outputs, then the temporaries."""

    def __init__(self, kernels: Any, call: Call[Any]) -> None:
        signature = call.signature
        assert signature.program and signature.binding
        self._kernels, self._program, self._binding = kernels, signature.program, signature.binding
        dtypes = (*signature.input_dtypes, *signature.result_dtypes)
        self._real = FLOAT64 if FLOAT64 in map(real_dtype, dtypes) else FLOAT32
        self._examples = [*call.inputs, *call.outputs]
        self._allocators: list[Callable[[], Any]] = []
        self._stages: list[Stage] = []
        self._computed: dict[Step, Buffer] = {}
        for slot, (parts, labels) in enumerate(zip(self._program.results, self._binding.outputs, strict=True)):
            self._fill(parts, self._buffer(len(call.inputs) + slot, labels))

    def prepared(self) -> Run:
        """It holds none of the arrays that it was planned on."""
        allocators, stages = self._allocators, self._stages

        def run(*given: Any) -> None:
            arrays = [*given, *(allocate() for allocate in allocators)]
            for stage in stages:
                stage(arrays)

        return run

    def _buffer(self, slot: int, labels: Sequence[Label]) -> Buffer:
        array = self._examples[slot]
        return Buffer(slot, array.dtype, tuple(labels), array.shape, element_strides(array))

    def _temporary(self, labels: Sequence[Label], dtype: DType) -> Buffer:
        self._allocators.append(allocate := self._kernels._allocator(self._binding.shape_of(labels), dtype))
        self._examples.append(allocate())
        return self._buffer(len(self._examples) - 1, labels)

    def _buffer_of(self, step: Step) -> Buffer:
        if step.function == "input":
            return self._buffer(step.constant[0], self._binding.inputs[step.constant[0]])
        if step not in self._computed:
            if not step.over or step.function == "at" or self._loops(step):
                self._computed[step] = self._fill([step])
            else:
                self._computed[step] = self._contraction(step) if step.function == "contract" else self._fold(step)
        return self._computed[step]

    def _loops(self, step: Step) -> bool:
        return loops_in_place(step, self._program, self._binding)

    def _kernel(self, *, is_map: bool) -> Kernel:
        return Kernel(self._program, self._binding, self._real, self._buffer_of, is_map=is_map)

    def _contraction(self, step: Step) -> Buffer:
        batch, rows, columns, inner = Contraction.of(step, self._binding)
        trial = self._kernel(is_map=False)
        dtype = trial.assembly.common_dtype([trial.compute([factor])[0] for factor in step.arguments])
        groups = [(batch, rows, inner), (batch, columns, inner), (batch, rows, columns)]
        buffers = [self._temporary([*chain(*labels)], dtype) for labels in groups]
        for factor, buffer in zip(step.arguments, buffers, strict=False):
            self._fill([factor], buffer)
        shapes = [[prod(self._binding.shape_of(side)) for side in labels] for labels in groups]
        matmul = self._kernels.matmul

        def stage(arrays: list[Any]) -> None:
            first, second, out = (arrays[x.slot].reshape(shape) for x, shape in zip(buffers, shapes, strict=True))
            matmul(first, second.transpose(0, 2, 1), out=out)

        self._stages.append(stage)
        return buffers[-1]

    def _in_input_order(self, labels: list[Label]) -> list[Label]:
        """A temporary lies in memory as an input with the same axes does, so that a pass over both is in order."""
        for slot, theirs in enumerate(self._binding.inputs):
            if labels and set(labels) <= set(theirs):
                strides = dict(zip(theirs, self._examples[slot].strides, strict=True))
                return sorted(labels, key=lambda label: -abs(strides[label]))
        return labels

    def _fold(self, step: Step) -> Buffer:
        if step.function not in FOLDS or len(step.arguments) > 1:
            raise NotImplementedError(f"a formula's {step.function} has no kernel on these values")
        argument = step.arguments[0]
        source = self._buffer_of(argument)
        is_whole = sorted(source.labels) == sorted(self._binding.parts(*argument.axes))
        is_whole = is_whole and source.shape == self._binding.shape_of(source.labels)
        if not is_whole or KINDS[source.dtype] == "complex":
            source = self._fill([argument])
        on_integers = step.function in _ON_INTEGERS and not is_inexact(source.dtype)
        dtype = (UINT64 if source.dtype == UINT64 else INT64) if on_integers else self._real
        axes = tuple(axis for axis, (name, _) in enumerate(source.labels) if name in step.over)
        labels = [label for label in source.labels if step.function not in REDUCTIONS or label[0] not in step.over]
        result = self._temporary(labels, INT64 if step.function in ("argmin", "argmax") else dtype)
        params = {"axis": axes[0] if len(axes) == 1 else axes, **dict(step.constant or ())}
        fold, astype = getattr(self._kernels, step.function), self._kernels.astype

        def stage(arrays: list[Any]) -> None:
            lines = arrays[source.slot] if source.dtype == dtype else astype(arrays[source.slot], dtype=dtype)
            fold(lines, **params, out=arrays[result.slot])

        self._stages.append(stage)
        return result

    def _fill(self, parts: Sequence[Step], result: Buffer | None = None) -> Buffer:
        """Adds the pass that computes a step, or the two parts of a complex one."""
        for is_map in (True, False) if not any(map(self._moves, parts)) else (False,):
            kernel = self._kernel(is_map=is_map)
            terms = kernel.compute(parts)
            # A map's vectors and scalars are sized for floats, not for 64-bit integers.
            on_floats = all(x.dtype in (BOOL, self._real) for x in kernel.assembly.instructions)
            if on_floats and 0 < len(kernel.operands) <= _MOST_MAP_INPUTS:
                break
        labels = self._in_input_order(self._binding.parts(*parts[0].axes))
        result = result or self._temporary(labels, kernel.dtype_of(terms[0]))
        if 0 not in result.shape:
            gather = kernel.finished(terms, result.dtype)
            run = self._map(gather, kernel, result) if is_map else self._gather(gather, kernel, result)
            slots = [buffer.slot for buffer in (*kernel.operands, result)]
            self._stages.append(lambda arrays: run(*[arrays[slot] for slot in slots]))
        return result

    def _moves(self, root: Step) -> bool:
        """Whether the pass for this step uses a position, or has a loop."""
        pending, seen = [root], set()
        while pending:
            if (step := pending.pop()).function in ("position", "at") or self._loops(step):
                return True
            if step not in seen and not step.over:
                seen.add(step)
                pending += step.arguments
        return False

    def _map(self, gather: Gather, kernel: Kernel, result: Buffer) -> Run:
        def aligned(buffer: Buffer) -> Any:
            order = [buffer.labels.index(label) for label in result.labels if label in buffer.labels]
            spread = [slice(None) if label in buffer.labels else None for label in result.labels]
            return self._examples[buffer.slot].transpose(order)[(*spread, ...)]

        scalars = {number_name(index): value for index, (value, _) in enumerate(kernel.assembly.numbers)}
        inputs = list(map(aligned, kernel.operands))
        return self._kernels._map(gather.as_map(), scalars, inputs, [self._examples[result.slot]])

    def _gather(self, gather: Gather, kernel: Kernel, result: Buffer) -> Run:
        lines = [Affine(tuple(zip(result.labels, result.strides, strict=True))), *kernel.assembly.lines]
        steps = [tuple(dict(line.steps).get(label, 0) for label in result.labels) for line in lines]
        loop, offsets = plan_walk(result.shape, steps)
        starts = tuple(line.start + offset for line, offset in zip(lines, offsets, strict=True))
        numbers = kernel.assembly.numbers
        turns = [numbers[x.constant][0] for x in gather.instructions if x.function == "counter"]
        plan = GatherPlan(_with_long_rows(loop), starts, list(starmap(_word, numbers)), int(loop.size * prod(turns)))
        return self._kernels._gather(gather, plan)


def _word(number: int | float, dtype: DType) -> int:
    with np.errstate(over="ignore"):
        stored = np.array(number, dtype) if is_inexact(dtype) else np.array(number % 2**64, UINT64)
    return int(stored.view(f"i{stored.itemsize}"))


def _with_long_rows(loop: Loop) -> Loop:
    """Each row costs a division for every outer axis, and a short one leaves vector lanes idle."""
    if loop.shape[-1] >= _SHORTEST_ROW:
        return loop
    longest = max(range(len(loop.shape)), key=loop.shape.__getitem__)
    order = sorted(range(len(loop.shape)), key=lambda axis: axis == longest)
    shape, *strides = (tuple(values[axis] for axis in order) for values in (loop.shape, *loop.strides))
    return Loop(shape, tuple(strides))
