"""PyTorch tensors. The option is the device."""

from typing import Any

import numpy as np
import torch

OPTION = "cpu"


def describe() -> dict[str, str]:
    on_cuda = torch.empty(1, device=OPTION).is_cuda
    return {"device": torch.cuda.get_device_name(OPTION) if on_cuda else OPTION, "torch": str(torch.__version__)}


def from_numpy(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(OPTION)
    return torch.from_numpy(array).to(OPTION)


def as_strided(buffer: Any, shape: Any, strides: Any, offset: int) -> Any:
    if any(stride < 0 for stride in strides):
        raise NotImplementedError("a tensor has no negative strides")
    return buffer.as_strided(shape, strides, offset)


def to_numpy(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"expected a tensor, not {type(tensor).__name__}")
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def dims(x: Any, axis: Any) -> Any:
    if axis == ():
        raise NotImplementedError("to PyTorch, no axes means every axis")
    return tuple(range(x.ndim)) if axis is None else axis


def compute(result: Any) -> Any:
    return result


def wait(result: Any) -> None:
    if OPTION != "cpu":
        torch.accelerator.synchronize(OPTION)


copy = torch.clone
