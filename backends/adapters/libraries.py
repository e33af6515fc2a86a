"""How each library spells each op."""

from typing import ClassVar

from backends.adapters.adapter import Adapter
from conformance.errors import UsageError
from conformance.spec.model import Spec

Calls = dict[str, str]
_PLAIN_REDUCTIONS = ("sum", "prod", "min", "max", "mean", "argmin", "argmax", "all", "any")
_REDUCING = "lambda x, axis=None, keepdims=False"


def _reductions(namespace: str, *more: str) -> dict[str, str]:
    return {op: f"{_REDUCING}: {namespace}.{op}(x, axis=axis, keepdims=keepdims)" for op in (*_PLAIN_REDUCTIONS, *more)}


def _variance(namespace: str, keyword: str) -> str:
    return f"{_REDUCING}, correction=0: {namespace}.var(x, axis=axis, keepdims=keepdims, {keyword}=correction)"


def _torch_scan(function: str, ending: str = "") -> str:
    return f"lambda x, axis=None: torch.{function}(x.reshape(-1) if axis is None else x, axis or 0){ending}"


class Torch(Adapter):
    name, namespace, dialect = "torch", "torch", "torch"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.to(getattr(torch, np.dtype(dtype).name))",
        "equal": "torch.eq",
        "conj": "torch.conj_physical",
        **{op: _torch_scan(op) for op in ("cumsum", "cumprod", "logcumsumexp")},
        **{op: _torch_scan(op, ".values") for op in ("cummin", "cummax")},
        **{
            op: f"{_REDUCING}: torch.{function}(x, dims(x, axis), keepdim=keepdims)"
            for op, function in {
                "sum": "sum",
                "mean": "mean",
                "min": "amin",
                "max": "amax",
                "all": "all",
                "any": "any",
                "logsumexp": "logsumexp",
            }.items()
        },
        **{op: f"{_REDUCING}: torch.{op}(x, axis, keepdims)" for op in ("argmin", "argmax")},
        "prod": "lambda x, axis=None: torch.prod(x) if axis is None else torch.prod(x, axis)",
        "var": f"{_REDUCING}, correction=0: torch.var(x, dims(x, axis), correction=correction, keepdim=keepdims)",
        **{op: f"lambda x, axis=-1: torch.{op}(x, axis)" for op in ("softmax", "log_softmax")},
    }


class Jax(Adapter):
    name, namespace, dialect, compiles_each_shape = "jax", "jnp", "jax", True
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(dtype)",
        **{
            "erf": "jax.lax.erf",
            "erfc": "jax.lax.erfc",
            "erfinv": "jax.lax.erf_inv",
            "rsqrt": "jax.lax.rsqrt",
            "sigmoid": "jax.nn.sigmoid",
        },
        **{op: f"lambda x, axis=None: jnp.{op}(x, axis)" for op in ("cumsum", "cumprod")},
        **{
            op: f"lambda x, axis=None, reverse=False: "
            f"jax.lax.{function}(x.ravel() if axis is None else x, (axis or 0) % max(x.ndim, 1), reverse)"
            for op, function in {"cummin": "cummin", "cummax": "cummax", "logcumsumexp": "cumlogsumexp"}.items()
        },
        **_reductions("jnp"),
        "logsumexp": f"{_REDUCING}: jax.nn.logsumexp(x, axis, keepdims=keepdims)",
        "var": _variance("jnp", "ddof"),
        **{op: f"lambda x, axis=-1: jax.nn.{op}(x, axis)" for op in ("softmax", "log_softmax")},
    }

    def _kernel_source(self, spec: Spec) -> str:
        source = super()._kernel_source(spec)
        return f"jax.jit({source}, static_argnames={sorted(self._keywords(spec, source))})"


class Mlx(Adapter):
    name, namespace, dialect = "mlx", "mx", "mlx"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(mlx_dtype(np.dtype(dtype)))",
        **{
            op: f"lambda x, axis=None, reverse=False, inclusive=True: "
            f"mx.{op}(x, axis, reverse=reverse, inclusive=inclusive)"
            for op in ("cumsum", "cumprod", "cummin", "cummax", "logcumsumexp")
        },
        **_reductions("mx", "logsumexp"),
        "var": f"{_REDUCING}, correction=0: mx.var(x, axis, keepdims, whole(correction))",
        "softmax": "lambda x, axis=-1: mx.softmax(x, axis)",
    }


class CuPy(Adapter):
    name, namespace, dialect = "cupy", "cupy", "cupy"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(dtype)",
        "round": "lambda x: cupy.around(x)",
        **{op: f"special.{op}" for op in ("erf", "erfc", "erfinv")},
        "sigmoid": "special.expit",
        **{op: f"lambda x, axis=None: cupy.{op}(x, axis)" for op in ("cumsum", "cumprod")},
        **_reductions("cupy"),
        "var": _variance("cupy", "ddof"),
        **{op: f"lambda x, axis=-1: special.{op}(x, axis)" for op in ("softmax", "log_softmax")},
    }


_ONNX_ELEMENTWISE = {
    **{
        op: op.title()
        for op in (
            "abs",
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atanh",
            "ceil",
            "cos",
            "cosh",
            "erf",
            "exp",
            "floor",
            "log",
        )
    },
    **{
        op: op.title()
        for op in (
            "reciprocal",
            "round",
            "sigmoid",
            "sign",
            "sin",
            "sinh",
            "sqrt",
            "tan",
            "tanh",
            "add",
            "pow",
            "where",
            "equal",
            "less",
            "greater",
        )
    },
    **{
        "negative": "Neg",
        "subtract": "Sub",
        "multiply": "Mul",
        "divide": "Div",
        "maximum": "Max",
        "minimum": "Min",
        "isnan": "IsNaN",
        "isinf": "IsInf",
    },
    **{
        "less_equal": "LessOrEqual",
        "greater_equal": "GreaterOrEqual",
        "bitwise_invert": "BitwiseNot",
        "logical_not": "Not",
    },
    **{f"logical_{op}": op.title() for op in ("and", "or", "xor")},
    **{f"bitwise_{op}": f"Bitwise{op.title()}" for op in ("and", "or", "xor")},
}


class OnnxRuntime(Adapter):
    name, dialect = "onnxruntime", "onnxruntime"
    calls: ClassVar[Calls] = {
        **{op: f"lambda *arrays: node({operator!r}, *arrays)" for op, operator in _ONNX_ELEMENTWISE.items()},
        "astype": "lambda x, dtype: node('Cast', x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))",
        "remainder": "lambda x1, x2: node('Mod', x1, x2, fmod=0)",
        "fmod": "lambda x1, x2: node('Mod', x1, x2, fmod=1)",
        "cumsum": "lambda x, axis=None, reverse=False, inclusive=True: "
        "node('CumSum', x.ravel() if axis is None else x, np.array(axis or 0), "
        "reverse=int(reverse), exclusive=int(not inclusive))",
        **{
            op: f"{_REDUCING}: "
            f"node('Reduce{operator}', x, axes(x, axis), keepdims=int(keepdims), noop_with_empty_axes=1)"
            for op, operator in {
                "sum": "Sum",
                "prod": "Prod",
                "min": "Min",
                "max": "Max",
                "mean": "Mean",
                "logsumexp": "LogSumExp",
            }.items()
        },
        **{
            op: f"lambda x, axis=None: node({operator!r}, x.ravel() if axis is None else x, axis=axis or 0, keepdims=0)"
            for op, operator in {"argmin": "ArgMin", "argmax": "ArgMax"}.items()
        },
        "softmax": "lambda x, axis=-1: node('Softmax', x, axis=axis)",
        "log_softmax": "lambda x, axis=-1: node('LogSoftmax', x, axis=axis)",
    }


class ArrayApi(Adapter):
    name, namespace = "array_api", "namespace()"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: namespace().astype(x, getattr(namespace(), np.dtype(dtype).name))",
        **{
            op: f"lambda x, axis=None: "
            f"namespace().{function}(namespace().reshape(x, (-1,)) if axis is None else x, axis=axis or 0)"
            for op, function in {"cumsum": "cumulative_sum", "cumprod": "cumulative_prod"}.items()
        },
        **_reductions("namespace()"),
        "var": _variance("namespace()", "correction"),
    }

    def __init__(self, option: str | None = None) -> None:
        if option is None:
            raise UsageError("name a module, as in array-api:array_api_strict")
        super().__init__(option)
