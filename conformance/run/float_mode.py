"""Notices that a kernel left the processor's floating-point mode changed, and puts it back."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Python is linked with the C maths library, so its own symbols include <fenv.h>.
_C = ctypes.CDLL(None)
_Environment = ctypes.c_uint64 * 16
"""Room for a fenv_t, which is opaque. The largest is x86-64's, of 32 bytes."""
_TINY, _MOST_OF_A_STEP = sys.float_info.min, 0.75 * sys.float_info.epsilon
_ROUNDINGS = {(True, True): "to nearest", (True, False): "up", (False, True): "down", (False, False): "towards zero"}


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
