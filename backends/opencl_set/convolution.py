"""Launches convolutions. A GPU has kernels of their own for 1×1 and 3×3, and for channels that lie innermost."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

from backends.calls import Run
from backends.expressions.layers import ConvolutionSteps
from backends.opencl_set import templates
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device
from backends.windows import ConvolutionPlan
from conformance.spec.axes import Params

_FILTERS_EACH, _PIXELS_EACH = 4, 8


class _Form(NamedTuple):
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
        PIXELS_EACH=_PIXELS_EACH, TAPS=form.taps, CHANNELS_LAST=form.channels_last,
    )  # fmt: skip
    operands = {"Element": steps.x, "Weight": steps.weight, "Bias": steps.bias}
    text += templates.typedefs(**{name: work.inputs[0] for name, work in operands.items()})
    text += templates.typedefs(Sum=steps.accumulator, Result=steps.finish.outputs[0])
    for name, work in {
        **{f"widen_{name.lower()}": own for name, own in operands.items()},
        "finish": steps.finish,
    }.items():
        text += templates.map_function(device, name, work)
    return device.kernel(text + templates.template("convolution"), "convolution")


def _form(device: Device, plan: ConvolutionPlan, pixels: int) -> _Form:
    side = 1 << (min(device.group_size, 64 if device.is_cpu else 256).bit_length() - 1) // 2
    wide = plan.wide_index or plan.channels * prod(plan.geometry.taps) >= 2**30 or pixels >= 2**30
    if device.is_cpu:
        return _Form(side, 0, False, wide)
    taps = {(1, 1): 1, (3, 3): 3}.get(plan.geometry.taps, 0)  # type: ignore[arg-type]
    return _Form(side, taps, abs(plan.x[1]) < abs(plan.x[3]), wide)


def prepare(device: Device, steps: ConvolutionSteps, scalars: Params, plan: ConvolutionPlan) -> Run:
    geometry, pixels = plan.geometry, plan.batch * prod(plan.geometry.result)
    form = _form(device, plan, pixels)
    numbers = [pixels, plan.channels, plan.filters, *geometry.image, *geometry.result, *geometry.taps]
    numbers += [*geometry.stride, *geometry.before, *plan.x, *plan.weight, plan.bias, *plan.out]
    arguments = (templates.packed_indices(numbers, form.wide_index), templates.packed_scalars(_fields(steps), scalars))
    groups = -(-pixels // (form.side * _PIXELS_EACH)) * -(-plan.filters // (form.side * _FILTERS_EACH))
    kernel = _kernel(device, steps, form)

    def run(*arrays: DeviceArray) -> None:
        device.launch(kernel, arrays, templates.starts_of(arrays, (0, 0, 0, 0)), arguments, groups, form.side**2)

    return run
