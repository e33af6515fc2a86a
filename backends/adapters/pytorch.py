"""How PyTorch spells each op."""

from collections.abc import Callable
from typing import Any, ClassVar

from backends.adapters.adapter import Adapter
from backends.adapters.spellings import ATTENTION, CONVOLVING, REDUCING, Calls, each, quantization, quantized
from conformance.spec.model import Spec

_SCANNING = "lambda x, axis=None: torch.{}(x.reshape(-1) if axis is None else x, axis or 0)"
_OUT = "out_scale, out_zero_point"
_FOLDS = {
    **each(_SCANNING, {op: op for op in ("cumsum", "cumprod", "logcumsumexp")}),
    **each(_SCANNING + ".values", {op: op for op in ("cummin", "cummax")}),
    **each(
        REDUCING + ": torch.{}(x, dims(x, axis), keepdim=keepdims)",
        {"min": "amin", "max": "amax", **{op: op for op in ("sum", "mean", "all", "any", "logsumexp")}},
    ),
    **{op: f"{REDUCING}: torch.{op}(x, axis, keepdims)" for op in ("argmin", "argmax")},
    "prod": "lambda x, axis=None: torch.prod(x) if axis is None else torch.prod(x, axis)",
    "var": f"{REDUCING}, correction=0: torch.var(x, dims(x, axis), correction=correction, keepdim=keepdims)",
    **{op: f"lambda x, axis=-1: torch.{op}(x, axis)" for op in ("softmax", "log_softmax")},
}
_ACTIVATIONS = {
    **each("F.{}", {"gelu": "gelu", "silu": "silu", "soft_relu": "softplus", "hard_swish": "hardswish"}),
    "gelu_tanh": "lambda x: F.gelu(x, approximate='tanh')",
    "bounded_relu": "lambda x, upper=6.0: F.hardtanh(x, 0, upper)",
    "lu_bounded_relu": "lambda x, upper=6.0, lower=0.0: F.hardtanh(x, lower, upper)",
    "leaky_relu": "lambda x, alpha=0.01: F.leaky_relu(x, alpha)",
    "elu": "lambda x, alpha=1.0: F.elu(x, alpha)",
    "prelu": "torch.ops.aten._prelu_kernel",
    "identity": "torch.clone",
    "scaled_tanh": "lambda x, a=1.0, b=1.0: a * torch.tanh(b * x)",
    "linear": "lambda x, a=1.0, b=0.0: a * x + b",
}
_LAYERS = {
    "batch_norm": "lambda x, mean, var, gamma=None, beta=None, axis=1, epsilon=1e-5: "
    "along(axis, 1, lambda x: F.batch_norm(x, mean, var, gamma, beta, eps=epsilon), x)",
    "layer_norm": "lambda x, gamma=None, beta=None, axis=-1, epsilon=1e-5: "
    "along(axis, -1, lambda x: F.layer_norm(x, x.shape[-1:], gamma, beta, epsilon), x)",
    "rms_norm": "lambda x, gamma=None, axis=-1, epsilon=1e-5: "
    "along(axis, -1, lambda x: F.rms_norm(x, x.shape[-1:], gamma, epsilon), x)",
    "local_response_norm": "lambda x, size=5, layout='NCHW', alpha=1e-4, beta=0.5, kappa=1.0: "
    "channels_first(lambda x: F.local_response_norm(x, size, alpha, beta, kappa), layout, x)",
    "conv2d": f"{CONVOLVING}, layout='NCHW': "
    "channels_first(lambda *images: F.conv2d(*images, bias, stride, even_padding(padding)), layout, x, weight)",
    "matmul": "torch.matmul",
    "attention": ATTENTION,
}
_QUANTIZED = {
    "quantize": "lambda x, scale, zero_point=0, dtype='uint8': "
    "torch.quantize_per_tensor(x, scale, zero_point, quantized_dtype(dtype)).int_repr()",
    "dequantize": "lambda x, scale, zero_point=0: quantized(x, scale, zero_point).dequantize()",
    **each(
        f"lambda x1, x2, {quantization('x1', 'x2')}: "
        f"torch.ops.quantized.{{}}({quantized('x1', 'x2')}, {_OUT}).int_repr()",
        {"quantized_add": "add", "quantized_multiply": "mul"},
    ),
    "quantized_softmax": "lambda x, *, x_scale, x_zero_point=0, out_scale=1 / 256, out_zero_point=0, axis=-1: "
    f"torch.ops.quantized.softmax({quantized('x')}, axis, {_OUT}).int_repr()",
    "quantized_conv2d": f"{CONVOLVING}, layout='NCHW', {quantization('x', 'weight')}: channels_first(lambda *images: "
    "quantized_conv(*images, bias, stride, even_padding(padding), "
    f"(x_scale, x_zero_point, weight_scale, weight_zero_point, {_OUT})), layout, x, weight)",
}


class Torch(Adapter):
    name, namespace, dialect = "torch", "torch", "torch"
    tie_rules: ClassVar[Calls] = {"quantize": "even_after_offset"}
    calls: ClassVar[Calls] = {
        "astype": "lambda x, dtype: x.to(getattr(torch, np.dtype(dtype).name))",
        "equal": "torch.eq",
        "conj": "torch.conj_physical",
        **_FOLDS,
        **_ACTIVATIONS,
        **_LAYERS,
        **_QUANTIZED,
    }

    def __init__(self, option: str | None = None) -> None:
        """The option is a device, `compile`, or both, as in `compile:cuda`."""
        mode, _, device = (option or "").partition(":")
        self.compiles_each_shape = mode == "compile"
        super().__init__((device or None) if self.compiles_each_shape else option)

    def _glue_source(self, name: str) -> str:
        source = super()._glue_source(name)
        return f"{source}\n\n{super()._glue_source('torch_compile')}" if self.compiles_each_shape else source

    def _kernel_source(self, spec: Spec) -> str:
        source = super()._kernel_source(spec)
        return f"compiled({source})" if self.compiles_each_shape else source

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A user's PyTorch function, as this backend runs it."""
        return self._glue["compiled"](function) if self.compiles_each_shape else function
