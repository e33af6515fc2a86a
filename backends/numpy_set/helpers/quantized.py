"""Ops on quantised integers."""

from typing import Any

import numpy as np

from backends.numpy_set.helpers.elementwise import saturated


def quantize(x: Any, scale: float, zero_point: int = 0, rounding: str = "even", dtype: Any = np.uint8) -> Any:
    steps = np.nan_to_num(np.asarray(x, np.float64) / scale)
    if rounding == "away":
        return saturated(np.trunc(steps + np.copysign(np.nextafter(0.5, 0), steps)) + zero_point, dtype)
    return saturated(np.rint(steps) + zero_point if rounding == "even" else np.rint(steps + zero_point), dtype)


def on_real_values(function: Any, arrays: Any, q: Any, dtype: Any = None) -> Any:
    pairs = zip(("x",) if len(arrays) == 1 else ("x1", "x2"), arrays, strict=True)
    reals = [(x.astype(np.float64) - q.get(f"{name}_zero_point", 0)) * q[f"{name}_scale"] for name, x in pairs]
    rule = q.get("out_zero_point", 0), q.get("rounding", "even")
    return quantize(function(*reals), q["out_scale"], *rule, arrays[0].dtype if dtype is None else dtype)
