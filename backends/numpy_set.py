"""NumPy's own loops, and SciPy's where NumPy has none, behind the shared interface."""

import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy
from scipy import special

from backends.host_set import HostSet
from backends.kernel_set import Call
from conformance.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType, integer_range, is_inexact
from conformance.spec.model import Spec

Function = Callable[..., Any]


def _round(x: Array) -> Array:
    return np.rint(x) if is_inexact(x.dtype) else x


def _astype(x: Array, dtype: DType) -> Array:
    return (x.real if x.dtype.kind == "c" and dtype.kind not in "bc" else x).astype(dtype)


# An op that is not listed has a function of its own name in NumPy or in scipy.special.
_ELEMENTWISE: dict[str, Function] = {
    "astype": _astype,
    "round": _round,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "sigmoid": special.expit,
    "sign": lambda x: x if x.dtype == bool else np.sign(x),
    "square": lambda x: x if x.dtype == bool else np.square(x),
    "squared_difference": lambda x1, x2: np.square(np.subtract(x1, x2)),
}
_SCANS: dict[str, np.ufunc] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "cummin": np.minimum,
    "cummax": np.maximum,
    "logcumsumexp": np.logaddexp,
}
_FOLDS: dict[str, Function] = {
    "logsumexp": special.logsumexp,
    "softmax": lambda x, axis, beta: special.softmax(x * beta, axis),
    "log_softmax": lambda x, axis, beta: special.log_softmax(x * beta, axis),
}


class NumpySet(HostSet):
    def describe(self) -> Mapping[str, str]:
        extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found") or [platform.machine()]
        return {"device": f"CPU ({extensions[-1]})", "numpy": np.__version__, "scipy": scipy.__version__}

    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        return spec.supported if spec.name in _SCANS or _function(spec.name) else ()

    def _prepare(self, call: Call[Array]) -> Callable[..., None]:
        spec, signature, count = call.spec, call.signature, len(call.inputs)
        return lambda *arrays: self._launch(Call(spec, signature, arrays[:count], arrays[count:]))

    def _launch(self, call: Call[Array]) -> None:
        name, params = call.spec.name, call.signature.params
        inputs = [
            x.astype(own, copy=False) for x, own in zip(call.inputs, call.signature.input_dtypes, strict=True)
        ]
        function: Any = _function(name)
        with np.errstate(all="ignore"):
            if call.spec.family != "elementwise" or (inputs[0].dtype == BFLOAT16 and name != "astype"):
                inputs = [_widened(x) for x in inputs]
            elif isinstance(function, np.ufunc):
                function(*inputs, out=tuple(call.outputs))
                return
            if name in _SCANS:
                result = _scan(_SCANS[name], inputs[0], call.outputs[0].dtype, **params)
            else:
                result = function(*inputs, **params)
            for output, values in zip(
                call.outputs, result if isinstance(result, tuple) else [result], strict=True
            ):
                np.copyto(output, values, casting="unsafe")


@cache
def _function(name: str) -> Function | None:
    listed = _ELEMENTWISE.get(name) or _FOLDS.get(name)
    return listed or getattr(np, name, None) or getattr(special, name, None)


def _widened(x: Array) -> Array:
    """Half types accumulate in float32, and NumPy itself has no bfloat16 loops."""
    return x.astype(FLOAT32) if x.dtype in (FLOAT16, BFLOAT16) else x


def _scan(step: np.ufunc, x: Array, dtype: DType, axis: int | None, reverse: bool, inclusive: bool) -> Array:
    lines = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    order = slice(None, None, -1 if reverse else 1)
    running = step.accumulate(lines[order], dtype=x.dtype if is_inexact(dtype) else dtype)
    if not inclusive:
        low, high = (-np.inf, np.inf) if is_inexact(dtype) else integer_range(dtype)
        running[1:] = running[:-1]
        running[0] = {np.minimum: high, np.maximum: low}.get(step, step.identity)
    return np.moveaxis(running[order], 0, axis or 0)
