"""What the kernel files need defined before them."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from backends.opencl_set.device import Device
from conformance.spec.dtypes import Array


@cache
def template(name: str) -> str:
    return (Path(__file__).parent / "kernels" / f"{name}.cl").read_text()


def preamble(device: Device, wide_index: bool, **constants: Any) -> str:
    index = "long" if wide_index else "int"
    # On a GPU, an array that is indexed in a loop leaves the registers. On a CPU, unrolling only slows the compiler.
    constants |= {
        "INLINE": "static inline __attribute__((always_inline))",
        "OFTEN_USED": "static __attribute__((noinline))" if device.is_cpu else "INLINE",
        "UNROLL": '_Pragma("clang loop unroll(disable) vectorize(disable)")' if device.is_cpu else '_Pragma("unroll")',
    }
    defines = [
        f"#define {name} {int(value) if isinstance(value, bool) else value}\n" for name, value in constants.items()
    ]
    return f"typedef {index} index_t;\ntypedef u{index} uindex_t;\n{''.join(defines)}"


def packed_indices(numbers: list[int], wide_index: bool) -> bytes:
    """The part of a plan after its starts, padded as C pads the struct."""
    array: Array = np.array(numbers, np.int64 if wide_index else np.int32)
    return array.tobytes() + bytes(-array.nbytes % 8)


def innermost_first(values: tuple[int, ...], capacity: int) -> list[int]:
    return [*values[::-1], *[0] * (capacity - len(values))]
