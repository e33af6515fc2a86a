"""Models of one node, on ONNX Runtime's CPU provider."""

import os
from functools import lru_cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

OPTION = "cpu"
OPSET = 21
MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


def describe() -> dict[str, str]:
    # Another provider hands the nodes that it lacks to the CPU's, so its results would be of neither.
    if OPTION not in ("cpu", "CPUExecutionProvider"):
        raise ValueError(f"only its CPU provider can be checked, and not {OPTION}")
    return {"device": "cpu", "onnxruntime": onnxruntime.__version__, "opset": str(OPSET)}


@lru_cache(maxsize=256)
def session(operator: str, dtypes: Any, attributes: Any) -> Any:
    inputs = [
        helper.make_tensor_value_info(f"x{i}", helper.np_dtype_to_tensor_dtype(d), None) for i, d in enumerate(dtypes)
    ]
    domain, _, operator = operator.rpartition(".")
    nodes = [helper.make_node(operator, [x.name for x in inputs], ["y"], domain=domain, **dict(attributes))]
    graph = helper.make_graph(nodes, operator, inputs, [helper.make_empty_tensor_value_info("y")])
    opsets = [
        helper.make_opsetid("", 23 if operator in ("Attention", "RMSNormalization") else OPSET),
        helper.make_opsetid(MICROSOFT, 1),
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, int(os.environ.get("OMP_NUM_THREADS", 0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def node(operator: str, *arrays: Any, **attributes: Any) -> Any:
    arrays = tuple(x for x in arrays if x is not None)
    runner = session(operator, tuple(x.dtype for x in arrays), tuple(attributes.items()))
    return runner.run(None, {f"x{i}": x for i, x in enumerate(arrays)})[0]


def axes(x: Any, axis: Any) -> Any:
    return np.array(range(x.ndim) if axis is None else axis, np.int64).reshape(-1)


def given(vector: Any, default: int, length: int, dtype: Any) -> Any:
    return np.full(length, default, dtype) if vector is None else vector


def along(axis: int, place: int, function: Any, x: Any) -> Any:
    """For an operator that takes its axis in a fixed place."""
    return np.moveaxis(function(np.moveaxis(x, axis, place)), place, axis)


def geometry(stride: Any, padding: Any) -> Any:
    top, bottom, left, right = np.repeat(padding, 4 // np.size(padding)).tolist()
    return {"strides": tuple(np.resize(stride, 2).tolist()), "pads": (top, left, bottom, right)}


def attention(q: Any, k: Any, v: Any, mask: Any, scale: Any, causal: bool, offset: int) -> Any:
    """Without a cache, ONNX is causal from the top left. The runtime broadcasts a mask over batches and heads only."""
    if scale is not None and scale <= 0:
        raise NotImplementedError("ONNX Runtime takes a positive scale")
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None:
        mask = np.broadcast_to(mask, (*mask.shape[:-2], queries, keys))
    if causal and offset:
        visible, causal = np.tri(queries, keys, offset, bool), False
        mask = visible if mask is None else np.where(visible, mask, False if mask.dtype == bool else -np.inf)
    scaling = {} if scale is None else {"scale": float(scale)}
    return node("Attention", q, k, v, mask, is_causal=int(causal), **scaling)


def pair(scale: float, zero_point: int, dtype: Any) -> Any:
    return np.array(scale, np.float32), np.array(zero_point, dtype)


def quantized(x: Any, scale: float, zero_point: int) -> Any:
    return x, *pair(scale, zero_point, x.dtype)


def through_floats(function: Any, out: Any, *operands: Any) -> Any:
    """ONNX writes most quantised ops as the float operator between these two."""
    return node("QuantizeLinear", function(*(node("DequantizeLinear", *own) for own in operands)), *out)


def as_strided(buffer: Any, shape: Any, strides: Any, offset: int) -> Any:
    raise NotImplementedError("an ONNX tensor has no strides")


def wait(result: Any) -> None:
    """A session has finished when it returns."""


from_numpy = to_numpy = compute = np.asarray
copy = np.copy
