"""NumPy's own loops, and SciPy's where NumPy has none, behind the shared interface."""

import inspect
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy

from backends.calls import Call, Run
from backends.host_set import HostSet
from backends.numpy_set import helpers
from backends.numpy_set.calls import ACTIVATIONS, CALLS
from conformance.spec.dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from conformance.spec.model import Spec

_RUNNER = """

def run(*arrays, **params):
    if arrays[0].dtype.name not in {halves}:
        return kernel(*arrays, **params)
    widened = [x if x is None or x.dtype == bool else x.astype(np.float32) for x in arrays]
    result = np.asarray(kernel(*widened, **params))
    return result.astype(arrays[0].dtype) if result.dtype == np.float32 else result
"""
_HELPERS = dict(inspect.getmembers(helpers, inspect.isfunction))


class NumpySet(HostSet):
    def describe(self) -> Mapping[str, str]:
        extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found") or [platform.machine()]
        return {"device": f"CPU ({extensions[-1]})", "numpy": np.__version__, "scipy": scipy.__version__}

    def script(self, spec: Spec) -> str:
        source = f"kernel = {_source(spec.name)}"
        # A helper calls only those before it in the file.
        for helper in sorted(_HELPERS.values(), key=lambda own: -own.__code__.co_firstlineno):
            source = f"{inspect.getsource(helper)}\n\n{source}" if helper.__name__ in source else source
        head = "import scipy.special\n" * ("scipy." in source) + "Any = object\n\n\n" * ("Any" in source)
        return head + source + "\n" + _RUNNER.format(halves=tuple(dtype.name for dtype in _widened(spec)))

    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        return spec.supported if _source(spec.name) else ()

    def _prepare(self, call: Call[Array]) -> Run:
        signature, count, halves = call.signature, len(call.inputs), _widened(call.spec)
        function, dtypes = _function(call.spec.name), signature.input_dtypes
        direct = isinstance(function, np.ufunc) and signature.dtype not in halves

        def run(*arrays: Any) -> None:
            with np.errstate(all="ignore"):
                inputs = [x if x is None else x.astype(own, copy=False) for x, own in zip(arrays, dtypes, strict=False)]
                if direct:
                    function(*inputs, out=arrays[count:])
                    return
                inputs = [x.astype(FLOAT32) if x is not None and x.dtype in halves else x for x in inputs]
                result = function(*inputs, **signature.params)
                results = result if isinstance(result, tuple) else [result]
                for output, values in zip(arrays[count:], results, strict=True):
                    np.copyto(output, values, casting="unsafe")

        return run


def _widened(spec: Spec) -> tuple[DType, ...]:
    """The dtypes that are computed in float32: NumPy has no bfloat16 loops, and half types accumulate in float32."""
    one_step = spec.elementwise and not spec.parameters and spec.name not in ACTIVATIONS
    return () if spec.name == "astype" else (BFLOAT16,) if one_step else (FLOAT16, BFLOAT16)


def _source(op: str) -> str | None:
    return CALLS.get(op) or (op if op in _HELPERS else f"np.{op}" if callable(getattr(np, op, None)) else None)


@cache
def _function(op: str) -> Any:
    """SciPy loads `special` when it is first used."""
    return eval(str(_source(op)), {"np": np, "scipy": scipy, **_HELPERS})
