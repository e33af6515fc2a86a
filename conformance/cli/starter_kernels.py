"""Kernels for `conformance check --backend FILE`: one function for each op, named after it.

`conformance ops` lists the ops, and `conformance show OP` says what one must do. Raise NotImplementedError for a
case that a kernel does not support.
"""

import numpy as np

# Leave a key out to be tried on everything.
CONFORMANCE = {
    "dtypes": ["float32"],
    "profile": "ml",  # what model kernels need; "default" also judges NaN, infinities and the last bits
    # "arithmetic": ["tf32"],  # errors that are intended
    # "layouts": [],           # contiguous arrays of one shape only
    # "shape": {"rank": 2, "last": {"multiple_of": 128}},  # the sizes that the kernels take
    # "values": {"finite": True},
    # "arrays": "torch:cuda",  # take and return tensors; also "cupy", "jax" or "mlx"
}


def expm1(x: np.ndarray) -> np.ndarray:
    # Try `np.exp(x) - 1` here, to see a finding.
    return np.expm1(x.astype(np.float64)).astype(x.dtype)


def add(x1: np.ndarray, x2: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.add(x1, x2, out=out)


def cumsum(x: np.ndarray, axis: int | None = None) -> np.ndarray:
    # A kernel is passed only the parameters that it names: add `reverse` and `inclusive` to have those tried.
    return np.cumsum(x, axis)
