"""Ops that take NumPy more than a line. A finding's script copies these, so each needs only NumPy and SciPy."""

from typing import Any

import numpy as np
import scipy


def scan(step: Any, x: Any, axis: Any = None, reverse: bool = False, inclusive: bool = True) -> Any:
    lines = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    order = slice(None, None, -1 if reverse else 1)
    running = step.accumulate(lines[order])
    if not inclusive:
        info = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (info.min, info.max) if info else (False, True) if x.dtype == bool else (-np.inf, np.inf)
        running[1:] = running[:-1]
        running[0] = {np.minimum: high, np.maximum: low}.get(step, step.identity)
    return np.moveaxis(running[order], 0, axis or 0)


def logistic(x: Any) -> Any:
    """SciPy's expit gives zero for a subnormal result."""
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def normal_tail(x: Any) -> Any:
    """SciPy's erfc gives zero for a subnormal result."""
    tail = scipy.special.erfcx(np.abs(x) * 0.5**0.5) / 2 * np.exp(-x * x / 2)
    return np.where(x < 0, 1 - tail, tail)


def saturated(x: Any, dtype: Any) -> Any:
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def quantize(x: Any, scale: float, zero_point: int = 0, rounding: str = "even", dtype: Any = np.uint8) -> Any:
    steps = np.nan_to_num(np.asarray(x, np.float64) / scale)
    if rounding == "away":
        return saturated(np.trunc(steps + np.copysign(np.nextafter(0.5, 0), steps)) + zero_point, dtype)
    return saturated(np.rint(steps) + zero_point if rounding == "even" else np.rint(steps + zero_point), dtype)


def on_real_values(function: Any, arrays: Any, q: Any, dtype: Any = None) -> Any:
    pairs = zip(("x",) if len(arrays) == 1 else ("x1", "x2"), arrays, strict=True)
    reals = [(x.astype(np.float64) - q.get(f"{name}_zero_point", 0)) * q[f"{name}_scale"] for name, x in pairs]
    rule = q.get("out_zero_point", 0), q.get("rounding", "even")
    return quantize(function(*reals), q["out_scale"], *rule, arrays[0].dtype if dtype is None else dtype)


def saturating_add(x1: Any, x2: Any) -> Any:
    ends = np.iinfo(x1.dtype)
    return np.clip(x1, ends.min - np.minimum(x2, 0), ends.max - np.maximum(x2, 0)) + x2


def saturating_subtract(x1: Any, x2: Any) -> Any:
    ends = np.iinfo(x1.dtype)
    return np.clip(x1, ends.min + np.maximum(x2, 0), ends.max + np.minimum(x2, 0)) - x2


def pixelwise_multiply(
    x1: Any, x2: Any, scale: float = 1, rounding: str = "to_zero", overflow: str = "saturate", dtype: Any = None
) -> Any:
    rules: Any = {"to_zero": np.trunc, "down": np.floor, "nearest_even": np.rint}
    whole = rules.get(rounding, lambda value: np.floor(value + 0.5))(x1.astype(np.float64) * x2 * scale)
    dtype = x1.dtype if dtype is None else dtype
    return saturated(whole, dtype) if overflow == "saturate" else whole.astype(np.int64).astype(dtype)


def gradient_magnitude(gx: Any, gy: Any, norm: str = "l2") -> Any:
    x, y = gx.astype(np.float64), gy.astype(np.float64)
    return saturated(np.abs(x) + np.abs(y) if norm == "l1" else np.rint(np.hypot(x, y)), gx.dtype)


def gradient_phase(gx: Any, gy: Any, angles: str = "signed") -> Any:
    half_turns = np.arctan2(gy, gx, dtype=np.float64) / np.pi
    steps = np.rint(half_turns * 128) if angles == "signed" else (half_turns + (gy < 0)) * 180
    return steps.astype(np.int16).astype(np.uint8)


def along_axis(vector: Any, default: float, x: Any, axis: int) -> Any:
    return default if vector is None else vector.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def batch_norm(x: Any, mean: Any, var: Any, gamma: Any = None, beta: Any = None, **params: Any) -> Any:
    axis, activation = params.get("axis", 1), params.get("activation", "identity")
    factor = along_axis(gamma, 1, x, axis) / np.sqrt(along_axis(var, 1, x, axis) + params.get("epsilon", 1e-5))
    y = (x - along_axis(mean, 0, x, axis)) * factor + along_axis(beta, 0, x, axis)
    lower = params.get("lower", 0) if activation == "lu_bounded_relu" else 0
    return (
        y if activation == "identity" else np.clip(y, lower, None if activation == "relu" else params.get("upper", 6))
    )


def line_mean(x: Any, axis: int) -> Any:
    """NumPy adds in pairs only along the axis that is innermost in memory. Along others, a long float32 sum drifts."""
    longest_in_float32 = 1 << 18
    drifts = x.shape[axis] > longest_in_float32 and x.strides[axis] != x.itemsize
    return np.mean(x, axis, np.float64 if drifts else None, keepdims=True).astype(x.dtype, copy=False)


def rms_norm(x: Any, gamma: Any = None, axis: int = -1, epsilon: float = 1e-5) -> Any:
    return x / np.sqrt(line_mean(x * x, axis) + epsilon) * along_axis(gamma, 1, x, axis)


def layer_norm(x: Any, gamma: Any = None, beta: Any = None, axis: int = -1, epsilon: float = 1e-5) -> Any:
    return rms_norm(x - line_mean(x, axis), gamma, axis, epsilon) + along_axis(beta, 0, x, axis)


def local_response_norm(x: Any, size: int = 5, region: str = "cross_map", layout: str = "NCHW", **params: Any) -> Any:
    total, alpha = x * x, params.get("alpha", 1e-4)
    for axis in map(layout.index, {"cross_map": "C", "in_map_1d": "W", "in_map_2d": "HW"}[region]):
        padded = np.pad(total, [(size // 2 * (own == axis),) * 2 for own in range(4)])
        total = sum(np.moveaxis(np.lib.stride_tricks.sliding_window_view(padded, size, axis), -1, 0))
        alpha /= size if params.get("scaled", True) else 1
    return x / (params.get("kappa", 1) + alpha * total) ** params.get("beta", 0.5)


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


def convolve_rectangle(image: Any, matrix: Any, scale: int = 1, dtype: Any = np.uint8, **params: Any) -> Any:
    rim, pixels = [(side // 2,) * 2 for side in matrix.shape], image.astype(np.int32)
    if params.get("border") == "constant":
        padded = np.pad(pixels, rim, constant_values=params.get("border_value", 0))
    else:
        padded = np.pad(pixels, rim, "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, image.shape)
    return saturated(np.trunc(sum(windows[tap] * own for tap, own in np.ndenumerate(matrix)) / scale), dtype)


def attention(
    q: Any, k: Any, v: Any, mask: Any = None, *, scale: Any = None, causal: bool = False, alignment: str = "top_left"
) -> Any:
    (batch, heads, queries, width), (_, kv_heads, keys, value_width) = q.shape, v.shape
    # The queries of all heads that share their keys are the rows of one matrix.
    grouped = (batch, kv_heads, heads // max(kv_heads, 1) * queries)
    scores = (q.reshape(*grouped, width) @ k.mT).reshape(batch, heads, queries, keys)
    scores *= max(width, 1) ** -0.5 if scale is None else scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        offset = keys - queries if alignment == "bottom_right" else 0
        scores = np.where(np.tri(queries, keys, offset, bool), scores, -np.inf)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - peak)
    weights /= weights.sum(-1, keepdims=True)
    y = (weights.reshape(*grouped, keys) @ v).reshape(batch, heads, queries, value_width)
    return np.where(peak == -np.inf, 0, y)
