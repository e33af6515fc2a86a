"""The OpenCL set: device-resident arrays, on a GPU where there is one and otherwise on PoCL."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from backends.arguments import as_host_array
from backends.expressions import expressed_dtypes
from backends.kernel_set import Call, KernelSet
from backends.layout import extent, plan_fold
from backends.opencl_set import elementwise, folds
from backends.opencl_set.array import DeviceArray
from backends.opencl_set.device import Device, choose_device, list_devices
from conformance.spec.dtypes import FLOAT64, Array, DType, as_dtype, real_dtype
from conformance.spec.families import Shape
from conformance.spec.model import Spec


class OpenCLSet(KernelSet[DeviceArray]):
    array_type = DeviceArray

    def __init__(self, option: str | None = None) -> None:
        super().__init__()
        chosen = choose_device(option)
        self._device = Device(cl.CommandQueue(cl.Context([chosen])))
        self.on_gpu = not self._device.cl.type & cl.device_type.CPU

    @property
    def queue(self) -> Any:
        """The `pyopencl.CommandQueue` that kernels run on. Make `pyopencl.array` arrays on it to share them."""
        return self._device.queue

    @staticmethod
    def variants() -> Mapping[str, str]:
        return {f"opencl:{key}": f"{device.name} ({device.platform.name})" for key, device in list_devices().items()}

    def describe(self) -> Mapping[str, str]:
        device = self._device.cl
        return {"device": device.name, "platform": device.platform.name, "driver": device.driver_version}

    def asarray(self, array: Any) -> DeviceArray:
        array = self._accept(array)
        return array if isinstance(array, DeviceArray) else DeviceArray.upload(self._device, as_host_array(array))

    def to_numpy(self, array: DeviceArray) -> Array:
        accepted = self._accept(array)
        if not isinstance(accepted, DeviceArray):
            return as_host_array(accepted)
        low, high = extent(accepted.shape, accepted.strides)
        # A sparse view is packed first, so that its gaps are not transferred.
        return (
            self.copy(accepted) if high - low > 2 * accepted.size * accepted.itemsize + (1 << 20) else accepted
        ).download()

    def copy(self, array: DeviceArray) -> DeviceArray:
        result = self._empty(array.shape, array.dtype, None)
        if array.strides != result.strides or not array.size:
            return self.astype(array, dtype=array.dtype, out=result)
        cl.enqueue_copy(
            self.queue, result.buffer, array.buffer, src_offset=array.offset, byte_count=array.size * array.itemsize
        )
        return result

    def as_strided(self, buffer: DeviceArray, shape: Shape, strides: Shape, offset: int) -> DeviceArray:
        low, high = extent(shape, strides)
        if 0 not in shape and not 0 <= offset + low <= offset + high < buffer.size:
            raise ValueError("the view reaches outside its buffer")
        size = buffer.itemsize
        return DeviceArray(
            self._device,
            buffer.buffer,
            tuple(shape),
            tuple(step * size for step in strides),
            buffer.offset + offset * size,
            buffer.dtype,
        )

    def synchronize(self, result: Any = None) -> None:
        self._device.queue.finish()

    def _accept(self, operand: Any) -> Any:
        return super()._accept(self._adopt(operand))

    def _adopt(self, operand: Any) -> Any:
        if isinstance(operand, tuple):
            return tuple(map(self._adopt, operand))
        if isinstance(operand, DeviceArray) and operand.device is not self._device:
            raise ValueError("the array belongs to another OpenCL set: move it with to_numpy and asarray")
        if "pyopencl.array" in sys.modules and isinstance(operand, sys.modules["pyopencl.array"].Array):
            if operand.context != self._device.context:
                raise ValueError("the array is in another OpenCL context: make it on this set's `queue`")
            operand.finish()
            return DeviceArray(
                self._device, operand.base_data, operand.shape, operand.strides, operand.offset, as_dtype(operand.dtype)
            )
        return operand

    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        return [dtype for dtype in expressed_dtypes(spec) if self._device.has_float64 or real_dtype(dtype) != FLOAT64]

    def _empty(self, shape: Shape, dtype: DType, order: Shape | None) -> DeviceArray:
        return DeviceArray.empty(self._device, shape, dtype, order)

    def _overlap(self, first: DeviceArray, second: DeviceArray) -> bool:
        (a, b), (c, d) = (
            (x.offset + low, x.offset + high + x.itemsize)
            for x in (first, second)
            for low, high in [extent(x.shape, x.strides)]
        )
        return first.buffer is second.buffer and a < d and c < b

    def _same_view(self, first: DeviceArray, second: DeviceArray) -> bool:
        return (first.offset, first.shape, first.strides, first.itemsize) == (
            second.offset,
            second.shape,
            second.strides,
            second.itemsize,
        )

    def _prepare(self, call: Call[DeviceArray]) -> Callable[..., None]:
        spec, signature, device, count = call.spec, call.signature, self._device, len(call.inputs)
        if real_dtype(signature.result_dtype) == FLOAT64 and not device.has_float64:
            raise NotImplementedError(f"{device.cl.name} has no float64")

        def converted(arrays: Sequence[DeviceArray]) -> list[DeviceArray]:
            # In a pass of its own: a kernel for each mix of dtypes would be a build for each.
            return [
                x if x.dtype == dtype else self.astype(x, dtype=dtype)
                for x, dtype in zip(arrays, signature.input_dtypes, strict=False)
            ]

        inputs = converted(call.inputs)
        if spec.family != "elementwise":
            fold = folds.prepare(device, spec, signature, plan_fold(spec, inputs[0], call.outputs[0], signature.params))
            return lambda x, out: fold(*converted([x]), out)  # type: ignore[call-arg]
        host_numbers, choices = call.split_params()
        numbers = [self.asarray(np.asarray(number)) for number in host_numbers]
        op = elementwise.Op(
            spec.name,
            signature.dtype,
            tuple(x.dtype for x in (*inputs, *numbers)),
            tuple(y.dtype for y in call.outputs),
            choices,
        )
        run = elementwise.prepare(device, op, [*inputs, *numbers], call.outputs)
        return lambda *arrays: run(*converted(arrays[:count]), *numbers, *arrays[count:])
