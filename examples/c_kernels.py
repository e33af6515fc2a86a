"""The C library's float functions, through ctypes. It needs a C compiler.

conformance check --backend examples/c_kernels.py
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

# The loops know nothing of strides, so they are tried on contiguous arrays alone.
CONFORMANCE = {"dtypes": ["float32"], "layouts": ["offset", "empty", "scalar"]}

with tempfile.TemporaryDirectory() as _folder:
    _built = Path(_folder, "kernels.so")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", _built, "-lm"], check=True)
    _library = ctypes.CDLL(str(_built))


def _kernel(name):
    loop = _library[f"loop_{name}f"]
    loop.argtypes, loop.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], None

    def kernel(x, out=None):
        out = np.empty_like(x) if out is None else out
        loop(x.ctypes.data, out.ctypes.data, x.size)
        return out

    return kernel


exp, log, log10, sin, tanh, atan, erf = map(_kernel, ["exp", "log", "log10", "sin", "tanh", "atan", "erf"])
