"""The processor's floating-point mode, which a kernel or any library may change, and which the oracle relies on."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

# Python is linked with the C maths library, so its own symbols include <fenv.h>.
_C = ctypes.CDLL(None)
_Environment = ctypes.c_uint64 * 16
"""Room for a fenv_t, which is opaque. The largest is x86-64's, of 32 bytes."""
_TINY, _MOST_OF_A_STEP = sys.float_info.min, 0.75 * sys.float_info.epsilon
_ROUNDINGS = {(True, True): "to nearest", (True, False): "up", (False, True): "down", (False, False): "towards zero"}
_STANDARD = ("flush-to-zero off", "rounding to nearest")
Mode = Any
"""A fenv_t, or a pointer to one."""


def _current() -> tuple[str, str]:
    """By arithmetic, since the control registers differ from one processor to the next."""
    flushes = _TINY / 2 * 2 != _TINY
    rounding = _ROUNDINGS[1 + _MOST_OF_A_STEP > 1, -1 - _MOST_OF_A_STEP < -1]
    return f"flush-to-zero {'on' if flushes else 'off'}", f"rounding {rounding}"


@contextmanager
def kept() -> Iterator[list[str]]:
    """Afterwards the list holds what had changed."""
    saved, before, changes = _Environment(), _current(), list[str]()
    _C.fegetenv(saved)
    try:
        yield changes
    finally:
        if (after := _current()) != before:
            changes += [setting for setting in after if setting not in before]
            _C.fesetenv(saved)


@contextmanager
def using(mode: Mode) -> Iterator[Mode]:
    """Gives the mode that it replaced."""
    saved = _Environment()
    _C.fegetenv(saved)
    _C.fesetenv(mode)
    try:
        yield saved
    finally:
        _C.fesetenv(saved)


def standard() -> AbstractContextManager[Mode]:
    """For the oracle in a user's process, where a library that was built with fast math may have turned on flushing."""
    # This is FE_DFL_ENV, which is a macro.
    return using(
        ctypes.byref(_Environment.in_dll(_C, "_FE_DFL_ENV")) if sys.platform == "darwin" else ctypes.c_void_p(-1)
    )


def departures() -> list[str]:
    """How the current mode differs from the standard one."""
    return [setting for setting in _current() if setting not in _STANDARD]
