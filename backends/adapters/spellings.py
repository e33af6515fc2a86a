"""Pieces of the source with which adapters call their libraries."""

from collections.abc import Mapping

Calls = dict[str, str]
REDUCING = "lambda x, axis=None, keepdims=False"
CONVOLVING = "lambda x, weight, bias=None, stride=1, padding=0"
ATTENTION = (
    "lambda q, k, v, mask=None, scale=None, causal=False, alignment='top_left': "
    "attention(q, k, v, mask, scale, causal, k.shape[2] - q.shape[2] if alignment == 'bottom_right' else 0)"
)
"""The glue's `attention` is given an offset: if it is causal, query i sees the keys up to i + offset."""
_PLAIN_REDUCTIONS = ("sum", "prod", "min", "max", "mean", "argmin", "argmax", "all", "any")


def reductions(namespace: str, *more: str) -> Calls:
    return {op: f"{REDUCING}: {namespace}.{op}(x, axis=axis, keepdims=keepdims)" for op in (*_PLAIN_REDUCTIONS, *more)}


def variance(namespace: str, keyword: str) -> str:
    return f"{REDUCING}, correction=0: {namespace}.var(x, axis=axis, keepdims=keepdims, {keyword}=correction)"


def each(template: str, spellings: Mapping[str, str]) -> Calls:
    return {op: template.format(spelling) for op, spelling in spellings.items()}


def quantization(*operands: str) -> str:
    """The keyword parameters of a lambda, for these inputs and the output."""
    return "*, " + ", ".join(f"{name}_scale, {name}_zero_point=0" for name in (*operands, "out"))


def quantized(*operands: str) -> str:
    """Each input with its parameters, through the glue's `quantized`."""
    return ", ".join(f"quantized({name}, {name}_scale, {name}_zero_point)" for name in operands)
