"""Scans and elementwise ops."""

from typing import Any

import numpy as np
import scipy


def complex_log_sums(lines: Any) -> Any:
    """Along the first axis. NumPy's logaddexp takes no complex numbers, so this doubles the reach of each sum."""
    peaks, sums = lines.real.copy(), np.exp(1j * lines.imag)
    for reach in (1 << bit for bit in range((len(lines) - 1).bit_length())):
        joint = np.maximum(peaks[:-reach], peaks[reach:])
        earlier, later = (np.exp(np.where(side == joint, 0, side - joint)) for side in (peaks[:-reach], peaks[reach:]))
        peaks[reach:], sums[reach:] = joint, sums[:-reach] * earlier + sums[reach:] * later
    return peaks + np.log(sums)


def scan(step: Any, x: Any, axis: Any = None, reverse: bool = False, inclusive: bool = True) -> Any:
    lines = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    order = slice(None, None, -1 if reverse else 1)
    is_complex = x.dtype.kind == "c"
    running = (complex_log_sums if is_complex and step is np.logaddexp else step.accumulate)(lines[order])
    if not inclusive:
        info = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        low, high = (info.min, info.max) if info else (False, True) if x.dtype == bool else (-np.inf, np.inf)
        running[1:] = running[:-1]
        ends = {np.minimum: high, np.maximum: low}
        running[0] = complex(ends[step], ends[step]) if is_complex and step in ends else ends.get(step, step.identity)
    return np.moveaxis(running[order], 0, axis or 0)


def logistic(x: Any) -> Any:
    """SciPy's expit gives zero for a subnormal result."""
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def normal_tail(x: Any) -> Any:
    """SciPy's erfc gives zero for a subnormal result."""
    tail = scipy.special.erfcx(np.abs(x) * 0.5**0.5) / 2 * np.exp(-x * x / 2)
    return np.where(x < 0, 1 - tail, tail)


def saturated(x: Any, dtype: Any) -> Any:
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def saturating_add(x1: Any, x2: Any) -> Any:
    ends = np.iinfo(x1.dtype)
    return np.clip(x1, ends.min - np.minimum(x2, 0), ends.max - np.maximum(x2, 0)) + x2


def saturating_subtract(x1: Any, x2: Any) -> Any:
    ends = np.iinfo(x1.dtype)
    return np.clip(x1, ends.min + np.maximum(x2, 0), ends.max + np.minimum(x2, 0)) - x2


def truncate_divide(x1: Any, x2: Any) -> Any:
    return (x1 - np.fmod(x1, x2)) // x2


def with_numbers(activation: Any, x: Any, numbers: Any) -> Any:
    """Calls an activation with those of the numbers that it takes, and that are not None."""
    taken = activation.__code__.co_varnames
    return activation(x, **{name: number for name, number in numbers.items() if name in taken and number is not None})
