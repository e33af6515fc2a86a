"""Launches scans, reductions, softmax and norms: reduce each chunk of a line, then finish from the chunks' states."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from backends.expressions.folds import Fold, fold_for
from backends.kernel_set import Call, Run
from backends.layout import AxisPlan, element_strides, is_wide, plan_fold
from backends.opencl_set import templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.monoids import monoid_source
from conformance.spec.dtypes import DType

_STATE_BYTES = 24
_USUAL_RANK = 8
_GPU_ITEMS = 8
_PARTIAL, _FINAL = np.int32(1), np.int32(0)


class _Form(NamedTuple):
    team: int
    """The work-items that share a chunk."""
    items: int
    """The neighbouring elements that each takes at a time."""
    chained: bool
    """A scan in one launch, whose teams pass their states on."""
    max_rank: int
    wide_index: bool


@cache
def _kernel(device: Device, family: str, fold: Fold, stored: tuple[DType, ...], form: _Form) -> Any:
    text = templates.preamble(
        device, form.wide_index, fold.scalars, TEAM=form.team, ITEMS=form.items, MAX_RANK=form.max_rank,
        SCAN=family == "scan", REDUCTION=family == "reduction", SHUFFLES=device.is_nvidia and form.team >= 32,
        ELEMENT_ALIGNMENT=min(form.items * stored[0].itemsize, 16),
        RESULT_ALIGNMENT=min(form.items * fold.result.itemsize, 16),
        VECTOR_COUNT=len(fold.vectors), **{"VECTORS(F)": " ".join(f"F({i})" for i in range(len(fold.vectors)))},
    )  # fmt: skip
    files = ("lines", "teams", "chained_scan" if form.chained else "fold")
    return device.kernel(text + monoid_source(device, fold, stored) + "".join(map(templates.template, files)), "fold")


def _division(device: Device, family: str, plan: AxisPlan) -> tuple[int, int, bool, int]:
    """The team, its items, whether it is chained, and a chunk's length: enough chunks to fill the device."""
    lines, length, units = plan.across.size, plan.along.size, device.compute_units
    side_by_side = plan.across.shape[-1] >= 32 and abs(plan.across.strides[0][-1]) < abs(plan.along.strides[0][-1])
    team, items = device.group_size, _GPU_ITEMS
    if device.is_cpu:
        team, items, wanted, most, shortest = 1, 1, 2 * units, 64, 1 << 15
    elif side_by_side or length <= 64:
        team, wanted, most, shortest = 1, 4096 * units, 256, 64
    else:
        if length <= 1024:
            team = min(32, team)
        elif length >= 8192 and family not in ("scan", "reduction"):
            # Few lines are then under way at once, and each is still in the cache when it is read again.
            team = min(device.largest_group, 512)
        wanted, most, shortest = 16 * units, 4096, 2 * team * items
    chunks = min(-(-wanted // lines), most)
    if family == "scan" and team > 1 and device.groups_may_wait and chunks > 1 and length > shortest:
        return team, 2 * items, True, shortest
    return team, items, False, max(-(-length // (chunks * shortest)), 1) * shortest


def prepare(device: Device, call: Call[DeviceArray]) -> Run:
    spec, signature, (x, *vectors) = call.spec, call.signature, call.inputs
    plan = plan_fold(spec, x, call.outputs[0], signature.params)
    lines, length = plan.across.size, plan.along.size
    team, items, chained, chunk_length = _division(device, spec.family, plan)
    chunks, rank = max(-(-length // chunk_length), 1), max(len(plan.across.shape), len(plan.along.shape))
    wide = plan.wide_index or chunks * chunk_length >= 2**31 or any(is_wide(v.shape, [v.strides]) for v in vectors)
    form = _Form(team, items, chained, 1 if rank == 1 and not device.is_cpu else max(rank, _USUAL_RANK), wide)
    # A CPU's work-item adds a long chunk in order, which float64 makes harmless. A GPU's chunks are short.
    widen = device.has_float64 and (device.is_cpu or bool(spec.quantized))
    fold = fold_for(spec.name, signature.dtype, signature.result_dtype, widen=widen, wide_index=wide)
    kernel = _kernel(device, spec.family, fold, tuple(own.dtype for own in call.inputs), form)
    steps = [*(element_strides(vector)[0] for vector in vectors), 0, 0][:2]
    numbers = [lines, length, chunks, chunk_length, signature.params.get("inclusive", 0), *steps]
    for axes in (plan.across, plan.along):
        numbers.append(len(axes.shape))
        for values in (axes.shape, *axes.strides):
            numbers += templates.innermost_first(values, form.max_rank)
    scalars = templates.packed_scalars(fold.scalars, fold.scalar_values(signature.params, length))
    arguments, offsets = (
        (templates.packed_indices(numbers, wide), scalars),
        (plan.offsets[0], *[0] * len(vectors), plan.offsets[1]),
    )
    group = team if team > 1 else 1 if device.is_cpu else device.group_size
    stages = [(_PARTIAL, lines * chunks)] * (chunks > 1 and not chained)
    stages += [(_FINAL, lines * (1 if spec.family == "reduction" else chunks))]
    # A chain has a counter, and for each chunk two states whose every word is paired with a flag.
    scratch_bytes = 8 + 4 * _STATE_BYTES * lines * chunks if chained else _STATE_BYTES * lines * chunks

    def run(*arrays: DeviceArray) -> None:
        starts, partials = templates.starts_of(arrays, offsets), device.allocate(scratch_bytes) if chunks > 1 else None
        if chained:
            cl.enqueue_fill_buffer(device.queue, partials, np.int64(0), 0, scratch_bytes)
        for stage, tasks in stages:
            device.launch(kernel, arrays, starts, (*arguments, partials, stage), -(-tasks * team // group), group)

    return run
