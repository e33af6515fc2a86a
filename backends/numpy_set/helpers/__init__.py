"""Ops that take NumPy more than a line. A function that has an op's name is its kernel.

A finding's script copies these functions, so each needs only the others, NumPy, SciPy and ml_dtypes.
"""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable
from typing import Any

HELPERS: dict[str, Callable[..., Any]] = {
    name: function
    for module in pkgutil.iter_modules(__path__)
    for name, function in inspect.getmembers(importlib.import_module(f"{__name__}.{module.name}"), inspect.isfunction)
    if function.__module__.startswith(__name__)
}


def with_helpers(source: str) -> str:
    """The source, after that of every helper that it needs."""
    needed: dict[str, str] = {}
    pending = [source]
    while pending:
        for name in re.findall(r"(?<![\w.])\w+", pending.pop()):
            if name in HELPERS and name not in needed:
                needed[name] = inspect.getsource(HELPERS[name])
                pending.append(needed[name])
    return "\n\n".join([*reversed(needed.values()), source])
