"""Compiles loops and drivers with Numba, lazily, and caches them on disk."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

ARGUMENT_COUNT = 10
"""Every loop is a C function of this many int64s, so that one driver can call any of them."""
Emitter = Callable[[ir.IRBuilder, list[ir.Value]], None]
helper = register_jitable(error_model="numpy", _nrt=False)
"""For the functions that drivers call. They allocate nothing, and counting references costs a short line's work."""

_emitters: dict[str, Emitter] = {}
_loops: dict[str, int] = {}
_compiled: list[Any] = []
"""The owners of the machine code, which is called by its address."""


@cache
def _source_digest() -> str:
    """Numba notices a change only to the file that holds a function, and a loop's code comes from many."""
    folder = Path(__file__).parent
    files = sorted([*folder.rglob("*.py"), *(folder.parent / "expressions").glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


@intrinsic(prefer_literal=True)
def _emit(context: Any, key: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        unpacked = [builder.extract_value(values[1], position) for position in range(ARGUMENT_COUNT)]
        _emitters[key.literal_value](builder, unpacked)
        return context.get_dummy_value()

    return types.void(key, arguments), generate


def loop_address(name: str, emitter: Emitter) -> int:
    """`name` must say everything that `emitter` depends on."""
    key = f"{name} {_source_digest()}"
    if key not in _loops:

        def loop(a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int, i: int, j: int) -> None:
            _emit(key, (a, b, c, d, e, f, g, h, i, j))

        # Numba names its cache files after the function, so that processes which compile at once do not clash.
        loop.__name__ = loop.__qualname__ = re.sub(r"\W+", "_", name)
        _emitters[key] = emitter
        signature = types.void(*[types.int64] * ARGUMENT_COUNT)
        if compiled := _stored(loop, signature):
            address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
        else:
            compiled = _built(loop, lambda cache: numba.cfunc(signature, cache=cache)(loop))
            address = compiled.address
        _compiled.append(compiled)
        _loops.setdefault(key, address)
    return _loops[key]


@cache
def driver(function: Callable[..., None], *, allocates: bool = False) -> Callable[..., None]:
    """A function of a plan and some integers. It releases the GIL."""
    # The name picks the cache file, which must change with the helpers that other files hold.
    function.__qualname__ += f"_{_source_digest()}"
    signature = types.void(types.int64[::1], *[types.int64] * (function.__code__.co_argcount - 1))
    options = {"nogil": True, "error_model": "numpy", "_nrt": allocates}
    if not (compiled := _stored(function, signature)):
        dispatcher = _built(function, lambda cache: numba.njit(signature, cache=cache, **options)(function))
        compiled = dispatcher.overloads[signature.args]
    _compiled.append(compiled)
    return compiled.entry_point


def _stored(function: Callable[..., None], signature: Any) -> Any:
    """The function's compile result from Numba's cache, or None.

    Numba's decorators first import all that it can compile, SciPy's BLAS included, which takes as long as loading
    two hundred loops. They remain the way in if the cache is corrupt, or if Numba has changed this private method.
    """
    with global_compiler_lock, suppress(Exception):
        rtsys.initialize(cpu_target.target_context)
        return FunctionCache(function)._load_overload(signature, cpu_target.target_context)
    return None


def _built(function: Callable[..., None], build: Callable[[bool], Any]) -> Any:
    """A cache that is corrupt or cannot be written costs only time."""
    try:
        return build(True)
    except numba.errors.NumbaError:
        raise
    except Exception:
        try:
            FunctionCache(function).flush()
            return build(True)
        except (OSError, RuntimeError):
            return build(False)
