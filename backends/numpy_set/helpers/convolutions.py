"""Convolutions."""

from typing import Any

import numpy as np

from backends.numpy_set.helpers.quantized import quantize


def conv2d(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, layout: str = "NCHW") -> Any:
    x, weight = (np.moveaxis(own, layout.index("C"), 3) for own in (x, weight))
    (down, across), sides = np.broadcast_to(stride, 2), np.repeat(padding, 4 // np.size(padding))
    padded = np.pad(x, np.reshape([0, 0, *sides, 0, 0], (4, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[1:3], (1, 2))[:, ::down, ::across]
    y: Any = sum(np.tensordot(windows[..., i, j], weight[:, i, j], (3, 1)) for i, j in np.ndindex(weight.shape[1:3]))
    return np.moveaxis(y if bias is None else y + bias, 3, layout.index("C"))


def quantized_conv2d(x: Any, weight: Any, bias: Any = None, **q: Any) -> Any:
    """Float64 holds every int32 sum, and has a fast product of matrices."""
    centred = x - np.float64(q.get("x_zero_point", 0)), weight - np.float64(q.get("weight_zero_point", 0))
    total = conv2d(*centred, bias, q.get("stride", 1), q.get("padding", 0), q.get("layout", "NCHW"))
    rule = q.get("out_zero_point", 0), q.get("rounding", "even")
    return quantize(total * (q["x_scale"] * q["weight_scale"]), q["out_scale"], *rule, x.dtype)
