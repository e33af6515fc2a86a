"""Launches elementwise kernels: one for each op, dtype and class of layout.

A CPU device gets the general kernel alone. Its branches cost nothing there, and each further build would.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

from backends.expressions import expression_for
from backends.expressions.values import working_dtype
from backends.layout import ElementwisePlan, plan_elementwise
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.source import Source, storage, stored_type, type_name
from backends.opencl_set.templates import innermost_first, packed_indices, preamble, template
from conformance.spec.dtypes import DType

_TILE = 32
_CPU_RUN = 512
_USUAL_RANK = 8


class Op(NamedTuple):
    name: str
    dtype: DType
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    choices: tuple[tuple[str, Any], ...]


class _Form(NamedTuple):
    width: int
    max_rank: int
    wide_index: bool
    aligned: bool = False
    transposed: tuple[int, ...] = ()


def _width(device: Device, dtypes: Sequence[DType]) -> int:
    if device.is_cpu:
        # PoCL 3.0 crashes on vectors of 64 bytes.
        return min(32 // max(max(dtype.itemsize, working_dtype(dtype).itemsize) for dtype in dtypes), 16)
    return 16 // max(dtype.itemsize for dtype in dtypes)


@cache
def _kernel(device: Device, op: Op, form: _Form) -> Any:
    width, dtypes, count = form.width, (*op.inputs, *op.outputs), len(op.inputs)
    lists = {"INPUTS": range(count), "OUTPUTS": range(count, len(dtypes)), "TRANSPOSED": form.transposed}
    lists["STRAIGHT"] = [k for k in range(count) if k not in form.transposed]
    text = preamble(
        device, form.wide_index, WIDTH=width, MAX_RANK=form.max_rank, OPERAND_COUNT=len(dtypes), ALIGNED=form.aligned,
        RUN=_CPU_RUN if device.is_cpu else 1, TILED=bool(form.transposed), TILE=_TILE, GROUP=device.group_size,
        **{f"{name}(F)": " ".join(f"F({k})" for k in members) for name, members in lists.items()},
    )  # fmt: skip
    for k, dtype in enumerate(dtypes):
        part, parts = storage(dtype)
        text += f"typedef {stored_type(dtype)} element{k};\ntypedef {stored_type(dtype, width)} vector{k};\n"
        pointer, length = f"(global {type_name(part)} *)(p)", width * parts
        load, store = (
            (f"vload{length}(0, {pointer})", f"vstore{length}(v, 0, {pointer})") if length > 1 else ("*(p)", "*(p) = v")
        )
        text += f"#define LOAD{k}(p) {load}\n#define STORE{k}(v, p) {store}\n"
        text += f"#define REPEAT{k}(x) (vector{k})({', '.join(['x'] * (width if parts > 1 else 1))})\n"
    return device.kernel(text + _compute(device, op, width) + template("elementwise"), "elementwise")


def _compute(device: Device, op: Op, width: int) -> str:
    source, count, expression = (Source(width, device.workarounds), len(op.inputs), expression_for(op.name, op.dtype))
    assert expression is not None
    results = expression(*(source.decode(f"x{k}", dtype) for k, dtype in enumerate(op.inputs)), **dict(op.choices))
    outputs = list(enumerate(zip(results if isinstance(results, tuple) else [results], op.outputs, strict=True), count))
    stores = [line for k, (value, dtype) in outputs for line in source.encode(value, dtype, f"(*y{k})")]
    arguments = [f"vector{k} x{k}" for k in range(count)] + [f"vector{k} *y{k}" for k, _ in outputs]
    return source.function(f"INLINE void compute({', '.join(arguments)}, int unused)", *stores)


def _forms(
    device: Device, plan: ElementwisePlan, dtypes: Sequence[DType], input_count: int
) -> tuple[_Form, _Form | None]:
    """The kernel for this layout, and a faster one for operands that start on a vector's boundary."""
    shape, strides, width = plan.loop.shape, plan.loop.strides, _width(device, dtypes)
    general = _Form(width, max(len(shape), _USUAL_RANK), plan.wide_index)
    if device.is_cpu:
        return general, None
    if 2 <= len(shape) <= 3 and min(shape[-2:]) >= _TILE // 2 and device.group_size >= _TILE:
        transposed = tuple(k for k, own in enumerate(strides[:input_count]) if 0 < abs(own[-2]) < abs(own[-1]))
        if (
            transposed
            and sum(dtypes[k].itemsize for k in transposed) * _TILE * (_TILE + 1) <= device.cl.local_mem_size // 2
        ):
            return _Form(1, 3, plan.wide_index, transposed=transposed), None
    rows_fit = len(shape) == 1 or (len(shape) <= 3 and shape[-1] % width == 0)
    vectors = all(own[-1] == 0 or (own[-1] == 1 and not any(step % width for step in own[:-1])) for own in strides)
    return general, _Form(
        width, 1 if len(shape) == 1 else 3, plan.wide_index, aligned=True
    ) if rows_fit and vectors else None


def prepare(
    device: Device, op: Op, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
) -> Callable[..., None]:
    plan, dtypes = plan_elementwise(inputs, outputs), (*op.inputs, *op.outputs)
    loop, (general, aligned) = plan.loop, _forms(device, plan, dtypes, len(inputs))

    @cache
    def launch_for(form: _Form) -> tuple[Any, bytes, int, int]:
        numbers = [loop.size, len(loop.shape)]
        for values in (loop.shape, *loop.strides):
            numbers += innermost_first(values, form.max_rank)
        group = 1 if device.is_cpu else device.group_size
        groups = -(-loop.size // (form.width * (_CPU_RUN if device.is_cpu else group)))
        if form.transposed:
            groups = prod(loop.shape[:-2]) * prod(-(-size // _TILE) for size in loop.shape[-2:])
        return _kernel(device, op, form), packed_indices(numbers, form.wide_index), groups, group

    def run(*arrays: DeviceArray) -> None:
        starts = [x.offset // x.itemsize + offset for x, offset in zip(arrays, plan.offsets, strict=True)]
        fits = aligned and not any(
            start % aligned.width and own[-1] for start, own in zip(starts, loop.strides, strict=True)
        )
        kernel, indices, groups, group = launch_for(aligned if aligned and fits else general)
        device.launch(
            kernel, [*(x.buffer for x in arrays), struct.pack(f"{len(starts)}q", *starts) + indices], groups, group
        )

    return run
