"""Names the kind of input at which a kernel is wrong, so that different faults are told apart."""

import numpy as np

from conformance.judge.terms import KINDS
from conformance.oracle.expected import parts_of
from conformance.oracle.folds import as_lines
from conformance.spec.dtypes import BOOL, Array, float_format, integer_range, is_inexact
from conformance.spec.families import axes_of
from conformance.spec.model import Spec
from conformance.spec.signature import Signature

_CODES = {name: np.int8(code) for code, name in enumerate(KINDS)}


def kinds_of(values: Array) -> Array:
    codes = np.zeros(values.size, np.int8)
    if values.dtype == BOOL:
        return codes.reshape(values.shape)
    for part in parts_of(values.ravel()).T:
        if is_inexact(part.dtype):
            form, size = float_format(part.dtype), np.abs(part.astype(np.float64))
            tests = {"tiny": size < form.roundoff**0.5, "huge": size > form.roundoff**-0.5}
            tests |= {
                "subnormal": size < form.tiny,
                "zero": size == 0,
                "infinite": np.isinf(size),
                "nan": np.isnan(size),
            }
        else:
            low, high = integer_range(part.dtype)
            tests = {"negative": part < 0, "huge": np.abs(part.astype(np.float64)) > min(high // 2, 2**24)}
            tests |= {"extreme": (part == low) | (part == high), "zero": part == 0}
        own = np.zeros_like(codes)
        for name, holds in tests.items():
            own[holds] = _CODES[name]
        codes = np.maximum(codes, own)
    return codes.reshape(values.shape)


def _rare_kinds(values: Array) -> Array:
    """Any long line holds some zeros and small values, so only the rarer kinds say anything about it."""
    codes = kinds_of(values)
    return np.where(np.isin(codes, [_CODES[name] for name in ("negative", "tiny", "zero")]), 0, codes)


def kinds_at(spec: Spec, inputs: list[Array], signature: Signature, positions: Array, rows: Array) -> Array:
    """Of these output elements. A flushed result is so far off that it would hide any other error of its kind."""
    codes = _input_kinds(spec, inputs, signature, positions)
    if not is_inexact(dtype := rows["wanted"].dtype):
        return codes
    small = (np.abs(parts_of(rows["wanted"]).astype(np.float64)) < float_format(dtype).tiny).all(axis=1)
    rounded = (rows["wanted"] != 0) | (rows["residual"] != 0).any(axis=1)
    return np.maximum(codes, (small & rounded) * _CODES["underflow"])


def _input_kinds(spec: Spec, inputs: list[Array], signature: Signature, positions: Array) -> Array:
    """The kind of the inputs behind each of these output elements."""
    if spec.quantized and not is_inexact(signature.dtype):
        # What is zero or extreme there depends on the parameters.
        return np.zeros(len(positions), np.int8)
    if spec.family == "elementwise":
        return np.maximum.reduce([kinds_of(np.broadcast_to(x, signature.shape).flat[positions]) for x in inputs])
    x = inputs[0]
    if spec.form == "layer":
        if not is_inexact(x.dtype):
            return np.zeros(len(positions), np.int8)
        # A norm's result depends on one line, so a NaN in another says nothing about it.
        line = signature.params["axis"] if spec.family == "norm" else None
        others = max((_rare_kinds(own).max() for own in inputs[1:] if own is not None), default=0)
        rarest = np.maximum(_rare_kinds(x).max(axis=line, keepdims=True), others)
        return np.broadcast_to(rarest, signature.shape).flat[positions]
    axes, codes = axes_of(x.ndim, signature.params["axis"]), _rare_kinds(x)
    if spec.family == "reduction":
        return as_lines(codes, axes).max(axis=1, initial=0)[positions]
    return np.broadcast_to(codes.max(axis=axes, keepdims=True), x.shape).flat[positions]
