"""Launches scans, reductions, softmax and norms. The shape and the device decide how lines are divided."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from backends.calls import Call, Run
from backends.expressions.folds import Fold, fold_for
from backends.layout import AxisPlan, element_strides, is_wide, plan_fold
from backends.opencl_set import templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.monoids import monoid_source
from conformance.spec.dtypes import DType

_STATE_BYTES = 24
_USUAL_RANK = 8
_ITEMS, _CHAINED_ITEMS, _HELD_ITEMS, _HELD_TURNS = 8, 16, 4, 8
_HELD_TEAMS = (32, 128, 512)
_PARTIAL, _FINAL = np.int32(1), np.int32(0)


class _Division(NamedTuple):
    file: str
    team: int
    """The work-items that share a chunk."""
    items: int
    """The neighbouring elements that each takes at a time."""
    chunk_length: int


@cache
def _kernel(
    device: Device,
    family: str,
    fold: Fold,
    stored: tuple[DType, ...],
    form: tuple[str, int, int],
    rank: int,
    wide: bool,
) -> Any:
    file, team, items = form
    text = templates.preamble(
        device, wide, fold.scalars, TEAM=team, ITEMS=items, TURNS=_HELD_TURNS, MAX_RANK=rank,
        SCAN=family == "scan", REDUCTION=family == "reduction", SHUFFLES=device.is_nvidia and team >= 32,
        ELEMENT_ALIGNMENT=min(items * stored[0].itemsize, 16), RESULT_ALIGNMENT=min(items * fold.result.itemsize, 16),
        VECTOR_COUNT=len(fold.vectors), **{"VECTORS(F)": " ".join(f"F({i})" for i in range(len(fold.vectors)))},
    )  # fmt: skip
    text += monoid_source(device, fold, stored)
    return device.kernel(text + "".join(map(templates.template, ("lines", "teams", file))), "fold")


def _divide(device: Device, family: str, plan: AxisPlan) -> _Division:
    lines, length, units, team = plan.across.size, plan.along.size, device.compute_units, device.group_size

    def in_chunks(team: int, items: int, wanted: int, most: int, shortest: int) -> _Division:
        """Enough chunks to fill the device, and no more."""
        chunks = min(-(-wanted // lines), most)
        return _Division("fold", team, items, max(-(-length // (chunks * shortest)), 1) * shortest)

    if device.is_cpu:
        return in_chunks(1, 1, 2 * units, 64, 1 << 15)
    side_by_side = plan.across.shape[-1] >= 32 and abs(plan.across.strides[0][-1]) < abs(plan.along.strides[0][-1])
    if side_by_side or length <= 64:
        return in_chunks(1, _ITEMS, 4096 * units, 256, 64)
    if family not in ("scan", "reduction") and device.is_nvidia and lines >= 2:
        for size in _HELD_TEAMS:
            if length <= size * _HELD_ITEMS * _HELD_TURNS:
                return _Division("held_line", size, _HELD_ITEMS, length)
    if family == "scan" and device.is_nvidia and lines < 16 * units and length > team * _CHAINED_ITEMS:
        return _Division("chained_scan", team, _CHAINED_ITEMS, team * _CHAINED_ITEMS)
    return in_chunks(team, _ITEMS, 16 * units, 4096, 2 * team * _ITEMS)


def _indices(call: Call[DeviceArray], plan: AxisPlan, chunks: int, chunk_length: int, rank: int) -> list[int]:
    """The part of the kernel's plan after its starts."""
    steps = [*(element_strides(vector)[0] for vector in call.inputs[1:]), 0, 0][:2]
    numbers = [
        plan.across.size,
        plan.along.size,
        chunks,
        chunk_length,
        call.signature.params.get("inclusive", 0),
        *steps,
    ]
    for axes in (plan.across, plan.along):
        numbers.append(len(axes.shape))
        for values in (axes.shape, *axes.strides):
            numbers += templates.innermost_first(values, rank)
    return numbers


def prepare(device: Device, call: Call[DeviceArray]) -> Run:
    spec, signature, (x, *vectors) = call.spec, call.signature, call.inputs
    plan = plan_fold(spec, x, call.outputs[0], signature.params)
    lines, length, (file, team, items, chunk_length) = (
        plan.across.size,
        plan.along.size,
        _divide(device, spec.family, plan),
    )
    chunks, rank = max(-(-length // chunk_length), 1), max(len(plan.across.shape), len(plan.along.shape))
    rank, chained = 1 if rank == 1 and not device.is_cpu else max(rank, _USUAL_RANK), file == "chained_scan"
    wide = plan.wide_index or chunks * chunk_length >= 2**31 or any(is_wide(v.shape, [v.strides]) for v in vectors)
    # A CPU's work-item adds a long chunk in order, which float64 makes harmless. A GPU's chunks are short.
    widen = device.has_float64 and (device.is_cpu or bool(spec.quantized))
    fold = fold_for(spec.name, signature.dtype, signature.result_dtype, widen=widen, wide_index=wide)
    kernel = _kernel(
        device, spec.family, fold, tuple(own.dtype for own in call.inputs), (file, team, items), rank, wide
    )
    indices = templates.packed_indices(_indices(call, plan, chunks, chunk_length, rank), wide)
    scalars = templates.packed_scalars(fold.scalars, fold.scalar_values(signature.params, length))
    offsets = (plan.offsets[0], *[0] * len(vectors), plan.offsets[1])
    group = team if team > 1 else 1 if device.is_cpu else device.group_size
    stages = [(_PARTIAL, lines * chunks)] * (chunks > 1 and not chained)
    stages += [(_FINAL, lines * (1 if spec.family == "reduction" else chunks))]
    # A chain has three states for each chunk, whose every word is paired with a flag.
    chain_bytes = 3 * sum(2 * max(dtype.itemsize, 4) for _, dtype in fold.identity)
    scratch_bytes = lines * chunks * (chain_bytes if chained else _STATE_BYTES)

    def run(*arrays: DeviceArray) -> None:
        starts, states = templates.starts_of(arrays, offsets), device.allocate(scratch_bytes) if chunks > 1 else None
        if chained:
            cl.enqueue_fill_buffer(device.queue, states, np.int64(0), 0, scratch_bytes)
        for stage, tasks in stages:
            device.launch(kernel, arrays, starts, (indices, scalars, states, stage), -(-tasks * team // group), group)

    return run
