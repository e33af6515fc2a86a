"""JAX arrays, on its default device unless the option names a platform."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

OPTION = None
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_enable_x64", True)


def describe() -> dict[str, str]:
    return {"device": jax.devices(OPTION)[0].device_kind, "jax": jax.__version__}


def from_numpy(array: Any) -> Any:
    return jax.device_put(array, jax.devices(OPTION)[0])


def as_strided(buffer: Any, shape: Any, strides: Any, offset: int) -> Any:
    raise NotImplementedError("a JAX array has no strides")


def to_numpy(array: Any) -> Any:
    if not isinstance(array, jax.Array):
        raise TypeError(f"expected a JAX array, not {type(array).__name__}")
    return np.asarray(array)


def attention(q: Any, k: Any, v: Any, mask: Any, scale: Any, causal: bool, offset: int) -> Any:
    """JAX has the heads after the length, takes an additive mask as a bias, and is causal from the top left."""
    if v.shape != k.shape:
        raise NotImplementedError("JAX takes values as wide as the keys")
    bias, mask = (None, mask) if mask is None or mask.dtype == bool else (mask, None)
    if causal and offset:
        visible = jnp.tri(q.shape[2], k.shape[2], offset, bool)
        mask, causal = visible if mask is None else mask & visible, False
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    with jax.default_matmul_precision("highest"):
        return jax.nn.dot_product_attention(q, k, v, bias, mask, scale=scale, is_causal=causal).swapaxes(1, 2)


def compute(result: Any) -> Any:
    return result


wait, copy = jax.block_until_ready, jnp.copy
