"""NumPy's own loops, and SciPy's where NumPy has none, behind the shared interface."""

import inspect
import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy

from backends.host_set import HostSet
from backends.kernel_set import Call
from conformance.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from conformance.spec.model import Spec


def scan(step: Any, x: Any, axis: Any = None, reverse: bool = False, inclusive: bool = True) -> Any:
    lines = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    order = slice(None, None, -1 if reverse else 1)
    running = step.accumulate(lines[order])
    if not inclusive:
        info = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (info.min, info.max) if info else (False, True) if x.dtype == bool else (-np.inf, np.inf)
        running[1:] = running[:-1]
        running[0] = {np.minimum: high, np.maximum: low}.get(step, step.identity)
    return np.moveaxis(running[order], 0, axis or 0)


# Source, so that a finding's script can call NumPy just as this set does. Any other op is NumPy's of its name.
_CALLS = {
    "astype": "lambda x, dtype: "
    "(x.real if x.dtype.kind == 'c' and np.dtype(dtype).kind not in 'bc' else x).astype(dtype)",
    "round": "lambda x: x if x.dtype.kind in 'iu' else np.rint(x)",
    "rsqrt": "lambda x: np.reciprocal(np.sqrt(x))",
    "sign": "lambda x: x if x.dtype == bool else np.sign(x)",
    "square": "lambda x: x if x.dtype == bool else np.square(x)",
    "squared_difference": "lambda x1, x2: np.square(np.subtract(x1, x2))",
    "sigmoid": "scipy.special.expit",
    **{op: f"scipy.special.{op}" for op in ("erf", "erfc", "erfinv", "logsumexp")},
    **{op: f"lambda x, axis=-1, beta=1.0: scipy.special.{op}(x * beta, axis)" for op in ("softmax", "log_softmax")},
    **{
        op: f"lambda x, **params: scan(np.{step}, x, **params)"
        for op, step in {
            "cumsum": "add",
            "cumprod": "multiply",
            "cummin": "minimum",
            "cummax": "maximum",
            "logcumsumexp": "logaddexp",
        }.items()
    },
}


class NumpySet(HostSet):
    def describe(self) -> Mapping[str, str]:
        extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found") or [platform.machine()]
        return {"device": f"CPU ({extensions[-1]})", "numpy": np.__version__, "scipy": scipy.__version__}

    def script(self, spec: Spec) -> str:
        source = _source(spec.name) or ""
        parts = ["import scipy.special\n"] * ("scipy." in source) + [
            f"Any = object\n\n\n{inspect.getsource(scan)}\n"
        ] * ("scan(" in source)
        halves = ("bfloat16",) if spec.family == "elementwise" else ("float16", "bfloat16")
        return "\n".join([*parts, f"kernel = {source}", _RUNNER.format(halves=() if spec.name == "astype" else halves)])

    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        return spec.supported if _source(spec.name) else ()

    def _prepare(self, call: Call[Array]) -> Callable[..., None]:
        spec, signature, count = call.spec, call.signature, len(call.inputs)
        function, dtypes = _function(spec.name), signature.input_dtypes
        # Half types accumulate in float32, and NumPy itself has no bfloat16 loops.
        halves = () if spec.name == "astype" else (BFLOAT16,) if spec.family == "elementwise" else (FLOAT16, BFLOAT16)
        direct = isinstance(function, np.ufunc) and signature.dtype not in halves

        def run(*arrays: Any) -> None:
            with np.errstate(all="ignore"):
                inputs = [x if x is None else x.astype(own, copy=False) for x, own in zip(arrays, dtypes, strict=False)]
                if direct:
                    function(*inputs, out=arrays[count:])
                    return
                inputs = [x.astype(FLOAT32) if x is not None and x.dtype in halves else x for x in inputs]
                result = function(*inputs, **signature.params)
                for output, values in zip(
                    arrays[count:], result if isinstance(result, tuple) else [result], strict=True
                ):
                    np.copyto(output, values, casting="unsafe")

        return run


_RUNNER = """

def run(*arrays, **params):
    if arrays[0].dtype.name not in {halves}:
        return kernel(*arrays, **params)
    result = np.asarray(kernel(*(x.astype(np.float32) for x in arrays), **params))
    return result.astype(arrays[0].dtype) if result.dtype == np.float32 else result
"""


def _source(op: str) -> str | None:
    return _CALLS.get(op) or (f"np.{op}" if callable(getattr(np, op, None)) else None)


@cache
def _function(op: str) -> Any:
    """SciPy loads `special` when it is first used."""
    return eval(str(_source(op)), {"np": np, "scipy": scipy, "scan": scan})
