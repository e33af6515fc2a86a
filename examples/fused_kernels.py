"""Kernels for the specs in fused/, which compute in float32 as a model's kernels do."""

import numpy as np
import scipy.special

F32 = np.float32


def add_rms_norm(x, residual, weight, eps=1e-6):
    total = (x.astype(F32) + residual.astype(F32)).astype(x.dtype)
    h = total.astype(F32)
    y = h / np.sqrt(np.mean(h * h, -1, keepdims=True) + F32(eps)) * weight.astype(F32)
    return y.astype(x.dtype), total


def layer_norm_with_statistics(x, weight, bias, eps=1e-5):
    mean = np.mean(x, -1, F32, keepdims=True)
    rstd = 1 / np.sqrt(np.mean(np.square(x - mean), -1, keepdims=True) + F32(eps))
    return ((x - mean) * rstd * weight + bias).astype(x.dtype), mean[..., 0], rstd[..., 0]


def masked_softmax(x, keep):
    scores = np.where(keep, x.astype(F32), -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True)).astype(x.dtype)


def softmax_backward(dy, y):
    products = dy.astype(F32) * y.astype(F32)
    return (products - y.astype(F32) * products.sum(-1, keepdims=True)).astype(y.dtype)


def rotary_embedding(x, cos, sin):
    (a, b), cos, sin = np.split(x.astype(F32), 2, -1), cos.astype(F32), sin.astype(F32)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(x.dtype)


def linear_gelu(a, b, bias):
    h = (a.astype(F32) @ b.astype(F32) + bias).astype(np.float64)
    return (h * scipy.special.ndtr(h)).astype(a.dtype)


def embedding(table, ids):
    return table[ids]


def average_pool(x, side=2, stride=2):
    windows = np.lib.stride_tricks.sliding_window_view(x, (side, side), (2, 3))[:, :, ::stride, ::stride]
    return windows.mean((4, 5), F32).astype(x.dtype)
