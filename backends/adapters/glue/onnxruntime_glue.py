"""Models of one node, on ONNX Runtime's CPU provider."""

import os
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

OPSET = 21


def describe() -> dict[str, str]:
    return {"device": "cpu", "onnxruntime": onnxruntime.__version__, "opset": str(OPSET)}


@cache
def session(operator: str, dtypes: Any, attributes: Any) -> Any:
    inputs = [
        helper.make_tensor_value_info(f"x{i}", helper.np_dtype_to_tensor_dtype(d), None) for i, d in enumerate(dtypes)
    ]
    nodes = [helper.make_node(operator, [x.name for x in inputs], ["y"], **dict(attributes))]
    graph = helper.make_graph(nodes, operator, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, int(os.environ.get("OMP_NUM_THREADS", 0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def node(operator: str, *arrays: Any, **attributes: Any) -> Any:
    runner = session(operator, tuple(x.dtype for x in arrays), tuple(attributes.items()))
    return runner.run(None, {f"x{i}": x for i, x in enumerate(arrays)})[0]


def axes(x: Any, axis: Any) -> Any:
    return np.array(range(x.ndim) if axis is None else axis, np.int64).reshape(-1)


def as_strided(buffer: Any, shape: Any, strides: Any, offset: int) -> Any:
    raise NotImplementedError("an ONNX tensor has no strides")


def wait(result: Any) -> None:
    """A session has finished when it returns."""


from_numpy = to_numpy = compute = np.asarray
copy = np.copy
