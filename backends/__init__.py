"""NumPy, Numba and OpenCL kernels behind one interface."""

from functools import cache
from typing import Any

from backends.kernel_set import KernelSet
from conformance.errors import UsageError
from conformance.protocol import load_backend

__all__ = ["KernelSet", "load"]


@cache
def load(name: str) -> KernelSet[Any]:
    """The kernel set `numpy`, `numba`, `opencl` or `opencl:<platform>.<device>`."""
    kernels = load_backend(name)
    if not isinstance(kernels, KernelSet):
        raise UsageError(f"{name} is an adapter for the harness; the kernel sets are numpy, numba and opencl")
    return kernels
