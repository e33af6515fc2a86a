"""One of PyTorch's fused attention kernels, on finite inputs. SDPA_BACKEND names it, as in CUDNN_ATTENTION."""

import os

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

CONFORMANCE = {"arrays": "torch:cuda", "dtypes": "half", "layouts": ["transposed", "broadcast"]}
_BACKEND = getattr(SDPBackend, os.environ.get("SDPA_BACKEND", "FLASH_ATTENTION"))


def attention(q, k, v, mask=None, scale=None, causal=False, alignment="top_left"):
    if not all(x.isfinite().all() for x in (q, k, v)):
        raise NotImplementedError("the inputs must be finite")
    if mask is not None and (causal or mask.ndim < 2):
        raise NotImplementedError("a mask has two axes or more, and does not go with causal")
    if mask is not None:
        # PyTorch hands cuDNN a large finite number for False, so a query that sees no key would not give zeros.
        mask = torch.where(mask, 0, -torch.inf).to(q.dtype) if mask.dtype == torch.bool else mask
        mask = mask.expand(*q.shape[:3], k.shape[2]).contiguous()
    if causal and alignment == "bottom_right":
        if q.shape[2] > k.shape[2] and _BACKEND != SDPBackend.FLASH_ATTENTION:
            raise NotImplementedError("PyTorch warns against this alignment with more queries than keys")
        mask, causal = causal_lower_right(q.shape[2], k.shape[2]), False
    options = {"is_causal": causal, "scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
    try:
        with sdpa_kernel(_BACKEND):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, **options)
    except RuntimeError as error:
        if "No available kernel" in str(error) or "No viable backend" in str(error):
            raise NotImplementedError(f"{_BACKEND.name} does not take this call") from error
        raise
