"""How JAX, MLX, CuPy and any Array API library spell each op."""

from typing import ClassVar

from backends.adapters.adapter import Adapter
from backends.adapters.spellings import ATTENTION, REDUCING, Calls, reductions, variance
from conformance.errors import UsageError
from conformance.spec.model import Spec


class Jax(Adapter):
    name, namespace, dialect, compiles_each_shape = "jax", "jnp", "jax", True
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(dtype)",
        **{op: f"jax.lax.{op}" for op in ("erf", "erfc", "rsqrt")},
        **{op: f"jax.nn.{op}" for op in ("sigmoid", "relu", "silu", "hard_swish")},
        **{"erfinv": "jax.lax.erf_inv", "soft_relu": "jax.nn.softplus", "identity": "jnp.copy"},
        **{"gelu": "lambda x: jax.nn.gelu(x, False)", "gelu_tanh": "lambda x: jax.nn.gelu(x, True)"},
        **{op: f"lambda x, axis=None: jnp.{op}(x, axis)" for op in ("cumsum", "cumprod")},
        **{
            op: f"lambda x, axis=None, reverse=False: "
            f"jax.lax.{function}(x.ravel() if axis is None else x, (axis or 0) % max(x.ndim, 1), reverse)"
            for op, function in {"cummin": "cummin", "cummax": "cummax", "logcumsumexp": "cumlogsumexp"}.items()
        },
        **reductions("jnp"),
        "logsumexp": f"{REDUCING}: jax.nn.logsumexp(x, axis, keepdims=keepdims)",
        "var": variance("jnp", "ddof"),
        **{op: f"lambda x, axis=-1: jax.nn.{op}(x, axis)" for op in ("softmax", "log_softmax")},
        "matmul": "lambda x1, x2: jnp.matmul(x1, x2, precision='highest')",
        "attention": ATTENTION,
    }

    def _kernel_source(self, spec: Spec) -> str:
        source = super()._kernel_source(spec)
        return f"jax.jit({source}, static_argnames={sorted(self._keywords(spec, source))})"


class Mlx(Adapter):
    name, namespace = "mlx", "mx"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(mlx_dtype(np.dtype(dtype)))",
        **{
            op: f"lambda x, axis=None, reverse=False, inclusive=True: "
            f"mx.{op}(x, axis, reverse=reverse, inclusive=inclusive)"
            for op in ("cumsum", "cumprod", "cummin", "cummax", "logcumsumexp")
        },
        **reductions("mx", "logsumexp"),
        "var": f"{REDUCING}, correction=0: mx.var(x, axis, keepdims, whole(correction))",
        "softmax": "lambda x, axis=-1: mx.softmax(x, axis, precise=True)",
        "matmul": "mx.matmul",
        "attention": ATTENTION,
    }

    def __init__(self, option: str | None = None) -> None:
        super().__init__(option)
        self.dialect = "mlx-metal" if self.describe()["device"] == "metal" else "mlx"


class CuPy(Adapter):
    name, namespace, dialect = "cupy", "cupy", "cupy"
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.astype(dtype)",
        "round": "lambda x: cupy.around(x)",
        **{op: f"special.{op}" for op in ("erf", "erfc", "erfinv")},
        "sigmoid": "special.expit",
        **{op: f"lambda x, axis=None: cupy.{op}(x, axis)" for op in ("cumsum", "cumprod")},
        **reductions("cupy"),
        "var": variance("cupy", "ddof"),
        **{op: f"lambda x, axis=-1: special.{op}(x, axis)" for op in ("softmax", "log_softmax")},
        "matmul": "cupy.matmul",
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
        **reductions("namespace()"),
        "var": variance("namespace()", "correction"),
        "matmul": "namespace().matmul",
    }

    def __init__(self, option: str | None = None) -> None:
        if option is None:
            raise UsageError("name a module, as in array-api:array_api_strict")
        super().__init__(option)
