"""Causal attention in one pass over the keys, whose spec is PyTorch's. It needs a CUDA GPU.

conformance check --backend examples/triton_attention.py
"""

import torch
import triton
import triton.language as tl

TILE = 32


@triton.jit
def _attend(q, k, v, y, length, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    tiles = tl.cdiv(length, TILE)
    head, first = tl.program_id(0) // tiles * length * WIDTH, tl.program_id(0) % tiles * TILE
    rows, features = first + tl.arange(0, TILE), tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + head + rows[:, None] * WIDTH + features, rows[:, None] < length, 0)
    peak, total = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, first + 1, TILE):
        places = start + tl.arange(0, TILE)
        keys = tl.load(k + head + places[:, None] * WIDTH + features, places[:, None] < length, 0)
        values = tl.load(v + head + places[:, None] * WIDTH + features, places[:, None] < length, 0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(places[None, :] <= rows[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mixed = mixed * decay[:, None] + tl.dot(weights.to(values.dtype), values)
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    tl.store(y + head + rows[:, None] * WIDTH + features, mixed / total[:, None], rows[:, None] < length)


def causal_attention(q, k, v):
    batch, heads, length, width = q.shape
    y = q.new_empty(q.shape)
    tiles = batch * heads * triton.cdiv(length, TILE)
    _attend[(tiles,)](q.contiguous(), k.contiguous(), v.contiguous(), y, length, width**-0.5, width, TILE)
    return y


def reference(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


example = [torch.randn(2, 4, 128, 64, device="cuda", dtype=torch.float16) for _ in range(3)]
CONFORMANCE = {
    "ops": {
        "causal_attention": {
            "reference": reference,
            "examples": [example],
            "axes": ["batch heads length width"] * 3,
            "shape": {"width": [32, 64]},
        }
    }
}
