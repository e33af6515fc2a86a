"""An exact-oracle test harness for array kernels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformance.library import assert_conforms, reference
    from conformance.protocol import Backend, BackendUnavailable, Support

__all__ = ["Backend", "BackendUnavailable", "Support", "assert_conforms", "reference"]


def __getattr__(name: str) -> Any:
    # On demand, since the kernel sets import this package and must load neither MPFR nor Hypothesis.
    if name not in __all__:
        raise AttributeError(f"module 'conformance' has no attribute {name!r}")
    from conformance import protocol

    if hasattr(protocol, name):
        return getattr(protocol, name)
    from conformance.run import float_mode

    # Constants that are computed on import must not be flushed to zero.
    with float_mode.standard():
        from conformance import library

    return getattr(library, name)
