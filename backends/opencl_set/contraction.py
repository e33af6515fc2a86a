"""Launches products of matrices.

A GPU multiplies tiles in local memory. Where a tile would be mostly empty, and always on a CPU, whose caches do that
work, the right factor is read in runs as it lies. The terms are split if there is too little else to fill the device.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from backends.calls import Call, Run
from backends.expressions.maps import Map
from backends.expressions.products import accumulator_for, conversion
from backends.layout import Loop, dense_strides
from backends.opencl_set import runs, templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.opencl_set.runs import ROWS_EACH
from backends.products import ProductPlan, plan_product

_COLUMNS_EACH = 8
_FEW_ROWS, _FEW_RESULTS = 8, 1 << 10
"""In one matrix. Up to either, a tile would be mostly empty."""
_USUAL_RANK = 4
"""Of a stack, once its axes are merged. Each higher rank has a kernel of its own."""
_CPU_GROUP = 16
_LARGEST_TEAM, _TEAM_ACROSS_COLUMNS = 32, 8
_GROUPS_PER_UNIT = 4
"""Enough to keep a compute unit busy."""
_SHORTEST_PART, _SHORTEST_CPU_PART, _MOST_PARTS = 1 << 8, 1 << 14, 1 << 9
_PART_MULTIPLE = 32
"""In terms, so that each part is aligned as the first is."""


class _Form(NamedTuple):
    left: Map
    right: Map
    narrow: Map
    in_tiles: bool
    most_rank: int


class _Launch(NamedTuple):
    """Of one part of the terms."""

    pieces: int
    pieces_per_group: int
    team: int = 1
    """The work-items that share a piece's terms, when it is read in runs."""
    along_terms: bool = False


def _side(device: Device) -> int:
    """A work-group on a GPU has its square of work-items."""
    return 1 << (device.group_size.bit_length() - 1) // 2


def _group_size(device: Device) -> int:
    return min(device.group_size, _CPU_GROUP) if device.is_cpu else _side(device) ** 2


@cache
def _kernel(device: Device, form: _Form, name: str) -> Any:
    constants = {"GROUP": _group_size(device), "SIDE": _side(device), "COLUMNS_EACH": _COLUMNS_EACH}
    operands = {"Left": form.left, "Right": form.right}
    text = runs.preamble(device, form.narrow.inputs[0], operands, (), MOST_RANK=form.most_rank, **constants)
    text += templates.typedefs(Narrow=form.narrow.outputs[0]) + templates.map_function(device, "narrow", form.narrow)
    text += templates.template("contraction")
    return device.kernel(text + templates.template("contraction_tiles" if form.in_tiles else "contraction_runs"), name)


def _for_tiles(device: Device, plan: ProductPlan) -> tuple[ProductPlan, _Launch]:
    """Neighbouring work-items store neighbouring columns."""
    plan = plan if abs(plan.right.result_stride) <= abs(plan.left.result_stride) else plan.transposed()
    rows, columns = _side(device) * ROWS_EACH, _side(device) * _COLUMNS_EACH
    return plan, _Launch(plan.stack.size * -(-plan.left.lines // rows) * -(-plan.right.lines // columns), 1)


def _for_runs(device: Device, plan: ProductPlan, run: int) -> tuple[ProductPlan, _Launch]:
    plan = plan if plan.left.lines <= plan.right.lines else plan.transposed()
    if plan.right.lies_along_terms and not plan.left.lies_along_terms and plan.left.lines >= run:
        plan = plan.transposed()
    along_terms = plan.right.lies_along_terms or plan.right.lines == 1
    pieces = plan.stack.size * -(-plan.left.lines // ROWS_EACH) * -(-plan.right.lines // (1 if along_terms else run))
    most = 1 if device.is_cpu else min(_LARGEST_TEAM if along_terms else _TEAM_ACROSS_COLUMNS, _group_size(device))
    team = min(most, 1 << max(plan.terms // run, 1).bit_length() - 1)
    return plan, _Launch(pieces, _group_size(device) // team, team, along_terms)


def _part_terms(device: Device, terms: int, launch: _Launch) -> int:
    wanted = device.compute_units * _GROUPS_PER_UNIT * launch.pieces_per_group // launch.pieces
    parts = max(min(wanted, terms // (_SHORTEST_CPU_PART if device.is_cpu else _SHORTEST_PART), _MOST_PARTS), 1)
    return max(-(-terms // (parts * _PART_MULTIPLE)), 1) * _PART_MULTIPLE


def _into_dense_sums(plan: ProductPlan) -> ProductPlan:
    *of_stack, of_rows, of_columns = dense_strides((*plan.stack.shape, plan.left.lines, plan.right.lines))
    return replace(
        plan,
        left=plan.left._replace(result_stride=of_rows),
        right=plan.right._replace(result_stride=of_columns),
        stack=Loop(plan.stack.shape, (*plan.stack.strides[:-1], tuple(of_stack))),
        offsets=(*plan.offsets[:-1], 0),
    )


def _packed(plan: ProductPlan, most_rank: int, *settings: int) -> bytes:
    """`settings` are the fields of the kernels' Plan from `parts` to `along_terms`."""
    numbers = [*plan.left[1:], *plan.right[1:], plan.terms, *settings, len(plan.stack.shape)]
    for values in (plan.stack.shape, *(plan.stack.strides[operand] for operand in plan.operands)):
        numbers += templates.innermost_first(values, most_rank)
    return templates.packed_indices(numbers, wide_index=True)


def prepare(kernels: Any, call: Call[DeviceArray]) -> Run:
    device, signature, plan = kernels.device, call.signature, plan_product(*call.inputs, *call.outputs)
    accumulator, sides = accumulator_for(signature.result_dtype), (plan.left.lines, plan.right.lines)
    in_tiles = not device.is_cpu and min(sides) > _FEW_ROWS and sides[0] * sides[1] > _FEW_RESULTS
    plan, launch = _for_tiles(device, plan) if in_tiles else _for_runs(device, plan, runs.run_length(accumulator))
    left, right = (conversion(call.inputs[factor.operand].dtype, accumulator) for factor in (plan.left, plan.right))
    narrows = signature.result_dtype.itemsize < accumulator.itemsize
    narrow = conversion(accumulator, signature.result_dtype if narrows else signature.dtype)
    form = _Form(left, right, narrow, in_tiles, max(len(plan.stack.shape), _USUAL_RANK))

    part_terms, group_size = _part_terms(device, plan.terms, launch), _group_size(device)
    parts = max(-(-plan.terms // part_terms), 1)
    first_pass, pieces = plan if parts == 1 else _into_dense_sums(plan), launch.pieces * parts
    settings = (parts, part_terms, plan.results, narrows and parts == 1, pieces, launch.team, launch.along_terms)
    kernel, arguments = _kernel(device, form, "multiply"), [_packed(first_pass, form.most_rank, *settings)]
    offsets, groups = [first_pass.offsets[operand] for operand in plan.operands], -(-pieces // launch.pieces_per_group)
    is_transposed = plan.left.operand == 1

    def multiply(x1: DeviceArray, x2: DeviceArray, out: DeviceArray) -> None:
        arrays = (x2, x1, out) if is_transposed else (x1, x2, out)
        device.launch(kernel, arrays, templates.starts_of(arrays, offsets), arguments, groups, group_size)

    if parts == 1:
        return multiply
    new_sums, join = kernels._allocator((parts, plan.results), accumulator), _kernel(device, form, "join_parts")
    join_arguments = [_packed(plan, form.most_rank, parts, part_terms, 0, narrows, plan.results, 1, False)]

    def multiply_in_parts(x1: DeviceArray, x2: DeviceArray, out: DeviceArray) -> None:
        multiply(x1, x2, sums := new_sums())
        starts = [0, 0, *templates.starts_of([out], plan.offsets[-1:])]
        device.launch(join, (sums, out), starts, join_arguments, -(-plan.results // group_size), group_size)

    return multiply_in_parts
