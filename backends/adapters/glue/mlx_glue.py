"""MLX arrays, on its default device unless the option is cpu or gpu."""

from typing import Any

import mlx.core as mx
import numpy as np

OPTION = None


def use_device() -> None:
    device = {"cpu": mx.cpu, "gpu": mx.gpu, None: mx.default_device()}.get(OPTION)
    if device is None or not mx.is_available(device):
        raise ValueError(f"it has no device {OPTION} here; the options are cpu and gpu")
    mx.set_default_device(device)


def describe() -> dict[str, str]:
    use_device()
    gpu = "metal" if mx.metal.is_available() else "gpu"
    return {"device": "cpu" if mx.default_device() == mx.cpu else gpu, "mlx": mx.__version__}


def mlx_dtype(dtype: Any) -> Any:
    if dtype.name == "complex128":
        raise NotImplementedError("MLX has no complex128")
    return getattr(mx, "bool_" if dtype.name == "bool" else dtype.name)


def from_numpy(array: Any) -> Any:
    use_device()
    if array.dtype.name == "bfloat16":
        return mx.array(array.view(np.uint16)).view(mx.bfloat16)
    return mx.array(array, dtype=mlx_dtype(array.dtype))


def as_strided(buffer: Any, shape: Any, strides: Any, offset: int) -> Any:
    return mx.as_strided(buffer, shape, strides, offset)


def to_numpy(array: Any) -> Any:
    if not isinstance(array, mx.array):
        raise TypeError(f"expected an MLX array, not {type(array).__name__}")
    mx.eval(array)
    if array.dtype == mx.bfloat16:
        import ml_dtypes

        return np.array(array.view(mx.uint16)).view(ml_dtypes.bfloat16)
    return np.array(array)


def whole(number: float) -> int:
    if number != int(number):
        raise NotImplementedError("MLX takes a whole number here")
    return int(number)


def attention(q: Any, k: Any, v: Any, mask: Any, scale: Any, causal: bool, offset: int) -> Any:
    """MLX has no default scale, and takes either a mask or causality, which is from the bottom right."""
    queries, keys = q.shape[2], k.shape[2]
    if causal and mask is None and offset == keys - queries:
        mask = "causal"
    elif causal:
        visible = mx.arange(keys) <= mx.arange(queries)[:, None] + offset
        mask = visible if mask is None else mx.where(visible, mask, False if mask.dtype == mx.bool_ else -np.inf)
    scale = max(q.shape[3], 1) ** -0.5 if scale is None else scale
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=mask)


def compute(result: Any) -> Any:
    mx.eval(result)
    return result


def copy(array: Any) -> Any:
    raise NotImplementedError("an MLX copy shares its memory")


wait = mx.eval
