"""PyTorch tensors. The option is the device."""

from typing import Any

import numpy as np
import torch

OPTION = "cpu"
F = torch.nn.functional
# cuDNN would otherwise round float32 operands to 11 bits.
torch.backends.cudnn.allow_tf32 = False
# cuBLAS would otherwise add the partial sums of a half-precision product in half precision.
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def describe() -> dict[str, str]:
    on_cuda = torch.empty(1, device=OPTION).is_cuda
    return {"device": torch.cuda.get_device_name(OPTION) if on_cuda else OPTION, "torch": str(torch.__version__)}


def free_memory() -> int | None:
    if torch.device(OPTION).type != "cuda":
        return None
    # CUDA counts the blocks that PyTorch keeps for reuse as taken.
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(OPTION)[0]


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


def channels_first(function: Any, layout: str, *images: Any) -> Any:
    """PyTorch's NHWC is a view of NCHW."""
    if layout == "NCHW":
        return function(*images)
    return function(*(image.permute(0, 3, 1, 2) for image in images)).permute(0, 2, 3, 1)


def along(axis: int, place: int, function: Any, x: Any) -> Any:
    """For a function that takes its axis in a fixed place."""
    return function(x.movedim(axis, place)).movedim(place, axis)


def even_padding(padding: Any) -> Any:
    sides = np.repeat(padding, 4 // np.size(padding)).tolist()
    if sides[::2] != sides[1::2]:
        raise NotImplementedError("PyTorch pads both sides alike")
    return sides[::2]


def attention(q: Any, k: Any, v: Any, mask: Any, scale: Any, causal: bool, offset: int) -> Any:
    """PyTorch takes either a mask or causality, and no mask of a rank below two."""
    queries, keys = q.shape[2], k.shape[2]
    if causal and offset < 0 and mask is None:
        # PyTorch warns against its own lower-right mask when there are more queries than keys.
        mask = torch.ones(queries, keys, dtype=torch.bool, device=q.device)
    if causal and mask is not None:
        visible = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(offset)
        mask = mask & visible if mask.dtype == torch.bool else torch.where(visible, mask, -torch.inf)
    elif mask is not None:
        mask = torch.atleast_2d(mask)
    elif causal and offset:
        from torch.nn.attention.bias import causal_lower_right

        mask = causal_lower_right(queries, keys)
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal and mask is None, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
    )


def quantized_dtype(dtype: Any) -> Any:
    if np.dtype(dtype).itemsize > 1:
        raise NotImplementedError("PyTorch has no 16-bit quantisation")
    return getattr(torch, f"q{np.dtype(dtype).name}")


def quantized(x: Any, scale: float, zero_point: int) -> Any:
    if x.itemsize > 1:
        raise NotImplementedError("PyTorch has no 16-bit quantisation")
    return torch._make_per_tensor_quantized_tensor(x, scale, zero_point)


def quantized_conv(x: Any, weight: Any, bias: Any, stride: Any, padding: Any, q: Any) -> Any:
    """PyTorch takes signed weights, and the bias as real numbers."""
    if x.dtype != torch.uint8:
        raise NotImplementedError("PyTorch convolves uint8")
    x_scale, x_zero_point, weight_scale, weight_zero_point, *out = q
    signed = quantized((weight ^ 128).view(torch.int8), weight_scale, weight_zero_point - 128)
    real_bias = None if bias is None else (bias.double() * (x_scale * weight_scale)).float()
    packed = torch.ops.quantized.conv2d_prepack(signed, real_bias, np.resize(stride, 2).tolist(), padding, [1, 1], 1)
    return torch.ops.quantized.conv2d(quantized(x, x_scale, x_zero_point), packed, *out).int_repr()


def compute(result: Any) -> Any:
    return result


def wait(result: Any) -> None:
    if OPTION != "cpu":
        torch.accelerator.synchronize(OPTION)


copy = torch.clone
