"""Launches scans, reductions and softmax: reduce each chunk of a line, then finish from the chunks' states."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from backends.expressions.convert import astype
from backends.expressions.folds import FOLDS, SCALARS, Fold, State
from backends.expressions.values import Value, constant
from backends.layout import AxisPlan
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.source import Source, stored_type, type_name
from backends.opencl_set.templates import innermost_first, packed_indices, preamble, template
from conformance.spec.dtypes import FLOAT32, INT64, DType, is_inexact
from conformance.spec.model import Spec
from conformance.spec.signature import Signature

_STATE_BYTES = 24
_USUAL_RANK = 8
_GPU_ITEMS = 8
_PARTIAL, _FINAL = np.int32(1), np.int32(0)


class _Form(NamedTuple):
    team: int
    """The work-items that share a chunk."""
    max_rank: int
    wide_index: bool


@cache
def _fold(device: Device, op: str, dtype: DType, result: DType, wide_index: bool) -> Fold:
    # A CPU's work-item adds a long chunk in order, which float64 makes harmless. A GPU's chunks are short.
    return FOLDS[op](
        dtype, result, widen=device.is_cpu and device.has_float64, index=INT64 if wide_index else np.dtype("int32")
    )


def _scalar_dtype(fold: Fold) -> DType:
    return fold.real if is_inexact(fold.real) else FLOAT32


def _monoid(device: Device, fold: Fold) -> str:
    """The types and functions that fold.cl is written against."""
    real = _scalar_dtype(fold)
    fields = " ".join(f"{type_name(dtype)} s{i};" for i, (_, dtype) in enumerate(fold.identity))
    text = f"typedef {stored_type(fold.dtype)} Element;\ntypedef {stored_type(fold.result)} Result;\n"
    text += f"typedef struct {{ {fields} }} State;\n"
    text += f"typedef struct {{ {type_name(real)} {', '.join(SCALARS)}, unused; }} Scalars;\n"

    def state(source: Source, name: str) -> State:
        return tuple(source.given(f"{name}.s{i}", dtype) for i, (_, dtype) in enumerate(fold.identity))

    def scalars(source: Source) -> dict[str, Value]:
        return {name: source.given(f"scalars.{name}", real) for name in SCALARS}

    def giving_state(head: str, make: Callable[[Source], State]) -> str:
        source = Source(1, device.workarounds)
        codes = ", ".join(value.code for value in make(source))
        return source.function(f"INLINE State {head}", f"const State state = {{{codes}}};", "return state;")

    text += giving_state("identity(void)", lambda s: tuple(constant(s, *part) for part in fold.identity))
    text += giving_state(
        "lift(Element x, index_t index, Scalars scalars)",
        lambda s: fold.lift(s.decode("x", fold.dtype), s.given("index", fold.index), scalars(s)),
    )
    text += giving_state(
        "combine(State a, State b, Scalars scalars)", lambda s: fold.combine(state(s, "a"), state(s, "b"), scalars(s))
    )
    source = Source(1, device.workarounds)
    result = astype(fold.finish(state(source, "a"), source.decode("x", fold.dtype), scalars(source)), fold.result)
    stores = source.encode(result, fold.result, "y")
    return text + source.function(
        "INLINE Result finish(State a, Element x, Scalars scalars)", "Result y;", *stores, "return y;"
    )


@cache
def _kernel(device: Device, family: str, fold: Fold, form: _Form) -> Any:
    items = 1 if device.is_cpu else _GPU_ITEMS
    text = preamble(
        device, form.wide_index, TEAM=form.team, ITEMS=items, MAX_RANK=form.max_rank,
        SCAN=family == "scan", REDUCTION=family == "reduction",
        ELEMENT_ALIGNMENT=min(items * fold.dtype.itemsize, 16), RESULT_ALIGNMENT=min(items * fold.result.itemsize, 16),
    )  # fmt: skip
    return device.kernel(text + _monoid(device, fold) + template("fold"), "fold")


def _division(device: Device, plan: AxisPlan) -> tuple[int, int]:
    """The size of a team, and the length of a chunk: enough chunks to fill the device, and no more."""
    lines, length = plan.across.size, plan.along.size
    side_by_side = plan.across.shape[-1] >= 32 and abs(plan.across.strides[0][-1]) < abs(plan.along.strides[0][-1])
    if device.is_cpu:
        team, wanted, most, shortest = 1, 2 * device.compute_units, 64, 1 << 15
    elif side_by_side or length <= 64:
        team, wanted, most, shortest = 1, 2048 * device.compute_units, 256, 64
    else:
        team, wanted, most, shortest = (
            device.group_size,
            16 * device.compute_units,
            4096,
            2 * device.group_size * _GPU_ITEMS,
        )
    chunks = min(-(-wanted // lines), most)
    return team, max(-(-length // (chunks * shortest)), 1) * shortest


def prepare(
    device: Device, spec: Spec, signature: Signature, plan: AxisPlan
) -> Callable[[DeviceArray, DeviceArray], None]:
    lines, length, params = plan.across.size, plan.along.size, signature.params
    team, chunk_length = _division(device, plan)
    chunks, rank = max(-(-length // chunk_length), 1), max(len(plan.across.shape), len(plan.along.shape))
    wide = plan.wide_index or chunks * chunk_length >= 2**31
    form = _Form(team, 1 if rank == 1 and not device.is_cpu else max(rank, _USUAL_RANK), wide)
    fold = _fold(device, spec.name, signature.dtype, signature.result_dtype, wide)
    kernel = _kernel(device, spec.family, fold, form)
    numbers = [lines, length, chunks, chunk_length, params.get("inclusive", 0), 0]
    for axes in (plan.across, plan.along):
        numbers += [
            len(axes.shape),
            *(n for values in (axes.shape, *axes.strides) for n in innermost_first(values, form.max_rank)),
        ]
    indices = packed_indices(numbers, wide)
    scalars = np.array(
        [{"count": length, **params}.get(name, 0) for name in (*SCALARS, "unused")], _scalar_dtype(fold)
    ).tobytes()
    group = team if team > 1 else 1 if device.is_cpu else device.group_size
    stages = [(_PARTIAL, lines * chunks)] * (chunks > 1) + [
        (_FINAL, lines * (1 if spec.family == "reduction" else chunks))
    ]

    def run(x: DeviceArray, out: DeviceArray) -> None:
        starts = [array.offset // array.itemsize + offset for array, offset in zip((x, out), plan.offsets, strict=True)]
        partials = device.allocate(_STATE_BYTES * lines * chunks) if chunks > 1 else None
        for stage, tasks in stages:
            arguments = [x.buffer, out.buffer, partials, struct.pack("2q", *starts) + indices, scalars, stage]
            device.launch(kernel, arguments, -(-tasks * team // group), group)

    return run
