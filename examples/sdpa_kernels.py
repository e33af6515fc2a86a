"""One of PyTorch's fused attention kernels, on finite inputs. SDPA_BACKEND names it, as in CUDNN_ATTENTION."""

import os

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

# Past these sizes some of the kernels fail to launch, where PyTorch should refuse the call.
_SIZES = {axis: {"max": 65535} for axis in ("batch", "heads", "kv_heads", "width", "value_width")}
CONFORMANCE = {"arrays": "torch:cuda", "dtypes": "half", "layouts": ["transposed", "broadcast"], "shape": _SIZES}
_BACKEND = getattr(SDPBackend, os.environ.get("SDPA_BACKEND", "FLASH_ATTENTION"))


def _additive(mask, q, keys):
    """PyTorch hands cuDNN -65504 for False, through which a large score leaks, as does a row that is all False."""
    added = torch.where(mask, 0, -torch.inf).to(q.dtype) if mask.dtype == torch.bool else mask
    return added.expand(*q.shape[:3], keys).contiguous()


def _with_usual_unit_strides(x):
    """An axis of size one may have any stride, but the flash and efficient kernels raise on some."""
    strides = [x.stride(axis) if size > 1 else x.shape[axis + 1 :].numel() for axis, size in enumerate(x.shape)]
    return x.as_strided(x.shape, strides)


def attention(q, k, v, mask=None, scale=None, causal=False, alignment="top_left"):
    if not all(x.isfinite().all() for x in (q, k, v)):
        raise NotImplementedError("the inputs must be finite")
    q, k, v = map(_with_usual_unit_strides, (q, k, v))
    queries, keys = q.shape[2], k.shape[2]
    if causal and mask is not None:
        raise NotImplementedError("PyTorch takes a mask or causality, but not both")
    if causal and alignment == "bottom_right":
        # Only the flash kernel has this alignment for any lengths. cuDNN has it for none.
        native = _BACKEND == SDPBackend.FLASH_ATTENTION or (_BACKEND != SDPBackend.CUDNN_ATTENTION and queries <= keys)
        visible = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)
        mask, causal = causal_lower_right(queries, keys) if native else _additive(visible, q, keys), False
    elif mask is not None:
        mask = _additive(mask, q, keys)
    options = {"is_causal": causal, "scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
    try:
        with sdpa_kernel(_BACKEND):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)
    except RuntimeError as error:
        if "No available kernel" in str(error) or "No viable backend" in str(error):
            raise NotImplementedError(f"{_BACKEND.name} does not take this call") from error
        raise
