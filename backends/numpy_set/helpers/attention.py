"""Attention."""

from typing import Any

import numpy as np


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
