"""Conversions between dtypes, each with a single rounding."""

import numpy as np

from backends.expressions.values import Complex, Number, Value, from_parts, parts_of, where, working_dtype
from conformance.spec.dtypes import BOOL, FLOAT32, FLOAT64, KINDS, DType

UINT16, UINT32 = np.dtype("uint16"), np.dtype("uint32")


def astype(x: Number, dtype: DType) -> Number:
    """A half type's value stays in float32, such that it rounds correctly when it is stored."""
    parts, target = parts_of(x), working_dtype(dtype)
    if dtype == BOOL:
        return parts[0].to(BOOL) | parts[-1].to(BOOL)
    if KINDS[dtype] == "complex":
        return Complex(parts[0].to(target), parts[1].to(target) if len(parts) > 1 else 0)
    return _rounded_to_odd(parts[0]) if dtype != target else parts[0].to(target)


def widened(x: Number, dtype: DType) -> Number:
    return from_parts([part.to(dtype) if part.is_float else part for part in parts_of(x)])


def _rounded_to_odd(x: Value) -> Value:
    """To float32, keeping in the last bit whether anything was lost, so that a second rounding is right."""
    if x.dtype == FLOAT64:
        nearest = x.to(FLOAT32)
        back = nearest.to(FLOAT64)
        truncated = where(abs(back) > abs(x), nearest.bits - 1, nearest.bits)
        return where((back < x) | (back > x), (truncated | 1).view(FLOAT32), nearest)
    if x.is_float or x.dtype.itemsize < 4:
        return x.to(FLOAT32)
    whole = size = abs(x).view(np.dtype(f"u{x.dtype.itemsize}"))
    for top in range(24, 8 * x.dtype.itemsize, 12):
        low = (1 << (top - 12)) - 1
        size = where(whole >= 1 << top, (whole | ((whole & low) + low)) & ~low, size)
    return where(x < 0, -size.to(FLOAT32), size.to(FLOAT32))


def from_bfloat16(bits: Value) -> Value:
    return (bits.to(UINT32) << 16).view(FLOAT32)


def to_bfloat16(x: Value) -> Value:
    bits = x.view(UINT32)
    return (where(x != x, bits | 0x400000, bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(UINT16)


def from_float16(bits: Value) -> Value:
    """For processors with no instruction for it."""
    wide = bits.to(UINT32)
    size = (wide & 0x7FFF) << 13
    finite = (size.view(FLOAT32) * 2.0**112).view(UINT32)
    return (where(size >= 0x7C00 << 13, size | 0x7F800000, finite) | ((wide & 0x8000) << 16)).view(FLOAT32)


def to_float16(x: Value) -> Value:
    size = abs(x)
    bits = size.view(UINT32)
    normal = (bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13
    # The sum's last place is that of the least float16, so the addition does the rounding.
    subnormal = (size + 0.5).view(UINT32) & 0xFFFF
    rounded = where(size < 2.0**-14, subnormal, where(size < 65536, normal, 0x7C00))
    return (where(x != x, 0x7E00, rounded) | ((x.view(UINT32) >> 16) & 0x8000)).to(UINT16)
