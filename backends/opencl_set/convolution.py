"""Launches convolutions. A GPU has kernels of their own for 1×1 and 3×3, and for channels that lie innermost.

One that would leave its tiles nearly empty, as a depthwise one does, gets a work-item for each result.
"""

from functools import cache
from typing import Any, NamedTuple

from backends.calls import Call, Run
from backends.expressions.layers import ConvolutionSteps, convolution_scalars, convolution_steps
from backends.opencl_set import OpenCLSet, templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.windows import ConvolutionPlan, one_after_another, plan_convolutions
from conformance.spec.axes import Params

_FILTERS_EACH, _PIXELS_EACH = 4, 8
_FEW_FILTERS, _THIN_SHARE = 8, 1 / 16


class _Form(NamedTuple):
    name: str
    """Of the kernel and its file."""
    side: int
    """A work-group has its square of work-items."""
    taps: int
    """The side of a square window, or 0 for any window."""
    channels_last: bool
    wide_index: bool


def _fields(steps: ConvolutionSteps) -> Any:
    return (*steps.x.scalars, *steps.weight.scalars, *steps.finish.scalars)


@cache
def _kernel(device: Device, steps: ConvolutionSteps, form: _Form) -> Any:
    text = templates.preamble(
        device, form.wide_index, _fields(steps), SIDE=form.side, FILTERS_EACH=_FILTERS_EACH,
        PIXELS_EACH=_PIXELS_EACH, TAPS=form.taps, CHANNELS_LAST=form.channels_last, QUANTIZED=bool(steps.ratio),
    )  # fmt: skip
    operands = {"Element": steps.x, "Weight": steps.weight, "Bias": steps.bias}
    text += templates.typedefs(**{name: work.inputs[0] for name, work in operands.items()})
    scale = (steps.ratio or steps.bias).inputs[0]
    text += templates.typedefs(Scale=scale, Sum=steps.accumulator, Result=steps.finish.outputs[0])
    functions = {f"widen_{name.lower()}": work for name, work in operands.items()} | {"finish": steps.finish}
    functions |= {"filter_ratio": steps.ratio} if steps.ratio else {}
    text += "".join(templates.map_function(device, name, work) for name, work in functions.items())
    return device.kernel(text + templates.template("convolution_plan") + templates.template(form.name), form.name)


def _is_thin(device: Device, plan: ConvolutionPlan, side: int) -> bool:
    """A CPU pays for each spare sum of a tile. On a GPU a lone group's tile still shares the loads of long sums."""
    filled = min(plan.filters / (side * _FILTERS_EACH), 1) * min(plan.pixels / (side * _PIXELS_EACH), 1)
    return (plan.groups > 1 and plan.filters <= _FEW_FILTERS) or (device.is_cpu and filled < _THIN_SHARE)


def _form(device: Device, plan: ConvolutionPlan) -> _Form:
    side = 1 << (min(device.group_size, 64 if device.is_cpu else 256).bit_length() - 1) // 2
    if _is_thin(device, plan, side):
        return _Form("thin_convolution", side, 0, False, plan.wide_index)
    if device.is_cpu:
        return _Form("convolution", side, 0, False, plan.wide_index)
    taps = {(1, 1): 1, (3, 3): 3}.get((plan.rows.taps, plan.columns.taps), 0)
    return _Form("convolution", side, taps, abs(plan.x[1]) < abs(plan.x[3]), plan.wide_index)


def _work_groups(plan: ConvolutionPlan, form: _Form) -> int:
    if form.name == "thin_convolution":
        return -(-plan.pixels * plan.groups * plan.filters // form.side**2)
    return -(-plan.pixels // (form.side * _PIXELS_EACH)) * plan.groups * -(-plan.filters // (form.side * _FILTERS_EACH))


def prepare(kernels: OpenCLSet, call: Call[DeviceArray]) -> Run:
    steps = convolution_steps(call.signature.dtype, tuple(x.dtype for x in call.inputs), kernels.has_float64)
    scalars = convolution_scalars(call.signature.params)
    plans = plan_convolutions(call.spec.name, call.inputs, call.outputs[0], call.signature)
    return one_after_another([_prepare_one(kernels.device, steps, scalars, plan) for plan in plans])


def _prepare_one(device: Device, steps: ConvolutionSteps, scalars: Params, plan: ConvolutionPlan) -> Run:
    form = _form(device, plan)
    numbers = [plan.pixels, plan.groups, plan.channels, plan.filters, *plan.rows, *plan.columns]
    # A lone group's stride is never taken, and might not fit a narrow index.
    numbers += [*plan.x, *plan.weight, plan.weight_group * (plan.groups > 1), plan.bias, *plan.out]
    numbers += [plan.scales is not None, plan.scales or 0]
    arguments = (templates.packed_indices(numbers, form.wide_index), templates.packed_scalars(_fields(steps), scalars))
    kernel, work_groups = _kernel(device, steps, form), _work_groups(plan, form)
    offsets = (0, plan.weight_start, 0, 0, plan.out_start)

    def run(*arrays: DeviceArray) -> None:
        device.launch(kernel, arrays, templates.starts_of(arrays, offsets), arguments, work_groups, form.side**2)

    return run
