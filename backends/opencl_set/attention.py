"""Launches attention, which is one kernel for every layout, width and kind of mask."""

from functools import cache
from typing import Any, NamedTuple

from backends.calls import Call, Run
from backends.expressions import products
from backends.expressions.maps import Map
from backends.expressions.products import conversion, mask_conversion, score_fields, score_scalars
from backends.expressions.values import working_dtype
from backends.opencl_set import runs, templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.products import AttentionPlan, plan_attention
from conformance.spec.dtypes import BOOL, INT64, DType

_ROWS, _BLOCK, _VALUE_RUNS = 16, 64, 32
"""With these a work-group has under 26 KiB of local memory, in float64 too."""
_GPU_GROUP = 128
_GROUPS_PER_UNIT = 4
"""Enough to keep a compute unit busy."""
_SHORTEST_SPLIT, _MOST_SPLITS = 2 * _BLOCK, 1 << 8
_STATISTICS = 2
"""A split's peak and total, which come before its columns."""
_NO_MASK, _OF_BOOLS, _ADDED = range(3)


class _Stored(NamedTuple):
    query: DType
    key: DType
    value: DType
    mask: DType
    """When it is added."""
    length: DType
    result: DType


def _group_size(device: Device) -> int:
    return 1 if device.is_cpu else min(device.group_size, _GPU_GROUP)


@cache
def _kernel(device: Device, stored: _Stored, name: str) -> Any:
    real = working_dtype(stored.result)
    operands = {"Query": stored.query, "Key": stored.key, "Value": stored.value}
    text = runs.preamble(
        device, real, {operand: conversion(dtype, real) for operand, dtype in operands.items()}, score_fields(real),
        GROUP=_group_size(device), ROWS=_ROWS, BLOCK=_BLOCK, VALUE_RUNS=_VALUE_RUNS,
    )  # fmt: skip
    text += templates.typedefs(Mask=stored.mask, Length=stored.length, Result=stored.result)
    capped = Map("capped", (real,), (real,), score_fields(real), lambda x, scalars: [products.capped(x[0], scalars)])
    weights = Map("weights_below", (real, real), (real,), (), lambda x, _: [products.weight_below(*x)])
    finish = Map("finish", (real, real), (stored.result,), (), lambda x, _: [products.normalised(*x)])
    text += templates.map_function(device, "widen_mask", mask_conversion(stored.mask, stored.result))
    for work, width in ((capped, 1), (weights, runs.run_length(real)), (finish, 1)):
        text += templates.map_function(device, work.name, work, width)
    return device.kernel(text + templates.template("attention"), name)


def _splits(device: Device, plan: AttentionPlan, groups: int) -> int:
    """Into how many parts the keys are cut, so that there is work for the whole of a GPU."""
    seen = min(plan.keys, plan.before + plan.after + _ROWS)
    wanted = 1 if device.is_cpu else device.compute_units * _GROUPS_PER_UNIT // groups
    return max(min(wanted, seen // _SHORTEST_SPLIT, _MOST_SPLITS), 1)


def prepare(kernels: Any, call: Call[DeviceArray]) -> Run:
    (q, k, v, mask, lengths), (out,), device = call.inputs, call.outputs, kernels.device
    plan, real = plan_attention(call.inputs, out, call.signature.params), working_dtype(out.dtype)
    mask_kind = _NO_MASK if mask is None else _OF_BOOLS if mask.dtype == BOOL else _ADDED
    mask_dtype = mask.dtype if mask_kind == _ADDED else out.dtype
    stored = _Stored(q.dtype, k.dtype, v.dtype, mask_dtype, INT64 if lengths is None else lengths.dtype, out.dtype)
    parts = -(-plan.value_width // (_VALUE_RUNS * runs.run_length(real)))
    groups = plan.batch * plan.kv_heads * -(-plan.group * plan.queries // _ROWS) * parts
    kernel, splits, group_size = (
        _kernel(device, stored, "attention"),
        _splits(device, plan, groups),
        _group_size(device),
    )

    numbers = [plan.kv_heads, plan.group, plan.queries, plan.keys, plan.width, plan.value_width, plan.bottom_right]
    numbers += [plan.before, plan.after, *plan.q, *plan.k, *plan.v, *plan.mask, *plan.out, plan.lengths]
    arguments = (
        templates.packed_indices([*numbers, lengths is not None, mask_kind, splits, out.size], wide_index=True),
        templates.packed_scalars(score_fields(real), score_scalars(call.signature.params, plan.width)),
    )

    def attend(*given: DeviceArray | None) -> None:
        # An input that is left out is never read, so any buffer can stand for it.
        arrays: list[Any] = [given[0] if x is None else x for x in given]
        starts = templates.starts_of(arrays, [0] * len(arrays))
        device.launch(kernel, arrays, starts, arguments, groups * splits, group_size)

    if splits == 1:
        return attend
    new_records = kernels._allocator((*out.shape[:-1], splits, _STATISTICS + plan.value_width), real)
    join, join_groups = _kernel(device, stored, "join_splits"), -(-out.size // group_size)

    def attend_in_splits(*given: Any) -> None:
        *inputs, result = given
        attend(*inputs, records := new_records())
        starts = [0] * len(inputs) + templates.starts_of([result], [0])
        device.launch(join, (records, result), starts, arguments, join_groups, group_size)

    return attend_in_splits
