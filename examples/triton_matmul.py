"""A matrix product with a fused bias and ReLU, whose spec is its PyTorch version. It needs a CUDA GPU.

conformance check --backend examples/triton_matmul.py
"""

import torch
import triton
import triton.language as tl

TILE = 32


@triton.jit
def _product(x, w, bias, y, m, n, k, x_row, x_column, w_row, w_column, bias_step, TILE: tl.constexpr):
    tiles_across = tl.cdiv(n, TILE)
    rows = (tl.program_id(0) // tiles_across * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(0) % tiles_across * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for tile in range(tl.cdiv(k, TILE)):
        inner = tile * TILE + tl.arange(0, TILE)
        left = tl.load(x + rows * x_row + inner[None, :] * x_column, (rows < m) & (inner[None, :] < k), 0)
        right = tl.load(w + inner[:, None] * w_row + columns * w_column, (inner[:, None] < k) & (columns < n), 0)
        total += tl.dot(left, right, input_precision="ieee")
    total += tl.load(bias + columns * bias_step, columns < n)
    tl.store(y + rows * n + columns, tl.maximum(total, 0), (rows < m) & (columns < n))


def linear_relu(x, w, bias):
    (m, k), n = x.shape, w.shape[1]
    y = x.new_empty(m, n)
    tiles = triton.cdiv(m, TILE) * triton.cdiv(n, TILE)
    _product[(tiles,)](x, w, bias, y, m, n, k, *x.stride(), *w.stride(), bias.stride(0), TILE)
    return y


def reference(x, w, bias):
    return torch.relu(x @ w + bias)


example = [torch.randn(shape, device="cuda") for shape in ((64, 128), (128, 96), (96,))]
CONFORMANCE = {"ops": {"linear_relu": {"reference": reference, "examples": [example], "axes": ["m k", "k n", "n"]}}}
