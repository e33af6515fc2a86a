"""Pieces of the source with which adapters call their libraries."""

from collections.abc import Mapping

Calls = dict[str, str]
REDUCING = "lambda x, axis=None, keepdims=False"
SORTING = "lambda x, axis=-1, descending=False, stable=True"
CONVOLVING = "stride=1, padding=0, dilation=1, groups=1"
POOLING = "lambda x, kernel_size, stride=None, padding=0"
ATTENDING = "scale=None, causal=False, alignment='top_left'"
PER_CHANNEL = "lambda x, scale, zero_point=None, axis=1"
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_PLAIN_REDUCTIONS = ("sum", "prod", "min", "max", "mean", "argmin", "argmax", "all", "any")


def reductions(namespace: str, *more: str) -> Calls:
    return {op: f"{REDUCING}: {namespace}.{op}(x, axis=axis, keepdims=keepdims)" for op in (*_PLAIN_REDUCTIONS, *more)}


def variance(namespace: str, keyword: str) -> str:
    return f"{REDUCING}, correction=0: {namespace}.var(x, axis=axis, keepdims=keepdims, {keyword}=correction)"


def gathers(namespace: str) -> Calls:
    return {
        op: f"lambda x, indices, axis={axis}: {namespace}.{op}(x, indices, axis=axis)"
        for op, axis in {"take": None, "take_along_axis": -1}.items()
    }


def each(template: str, spellings: Mapping[str, str]) -> Calls:
    return {op: template.format(spelling) for op, spelling in spellings.items()}


def quantization(*operands: str) -> str:
    """The keyword parameters of a lambda, for these inputs and outputs."""
    return "*, " + ", ".join(f"{name}_scale, {name}_zero_point=0" for name in operands)


def quantized(*operands: str) -> str:
    """Each input with its parameters, through the glue's `quantized`."""
    return ", ".join(f"quantized({name}, {name}_scale, {name}_zero_point)" for name in operands)


def attention_calls(arguments: str) -> Calls:
    """Through the glue's `attention`, which takes these optional inputs and parameters in this order."""
    call = f"attention(q, k, v, {', '.join(argument.partition('=')[0] for argument in arguments.split(', '))})"
    return {
        "attention": f"lambda q, k, v, {arguments}: {call}",
        "attention_backward": f"lambda dy, q, k, v, {arguments}: gradients(dy, lambda q, k, v: {call}, q, k, v)",
    }
