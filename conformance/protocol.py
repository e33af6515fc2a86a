"""What the harness asks of a backend, and how it finds one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Protocol

from conformance.errors import UsageError, unknown
from conformance.spec.dtypes import Array, DType
from conformance.spec.families import Shape
from conformance.spec.model import Spec

ENTRY_POINT_GROUP = "conformance.backends"


class BackendUnavailable(UsageError):
    """A library, a driver or a device is missing. The message says how to get it."""


@dataclass(frozen=True)
class Support:
    """What a backend's kernel for one op takes. Cases are fitted to it, so nothing else is held against it."""

    dtypes: frozenset[DType]
    params: frozenset[str]
    """The parameters that it can be passed; the others stay at their defaults."""
    out: bool = False
    layouts: frozenset[str] | None = None
    """The layout traits that it handles (see docs/checking.md); None for all of them."""
    promotes: bool = False
    """It takes operands of mixed dtypes, and Python scalars."""
    validates: bool = False
    """It promises to raise on shapes that do not broadcast, and on a bad axis."""
    compiles_each_shape: bool = False
    """A new shape costs far more than a call, so cases keep to a few."""
    inputs_left_out: int = 0
    """How many optional inputs, from the last, it has no argument for."""
    inputs_needed: int = 0
    """How many inputs, from the first, it must be given even if the op does not need them."""


class Backend(Protocol):
    """Kernels on one library's arrays. Any method may raise NotImplementedError for "unsupported"."""

    dialect: str | None
    """The file under specs/dialects that holds the library's documented differences."""

    def describe(self) -> Mapping[str, str]:
        """The `device`, and the versions that decide the results."""

    def support(self, spec: Spec) -> Support | None:
        """None if there is no kernel for the op."""

    def kernel(self, spec: Spec) -> Callable[..., Any]:
        """Takes the backend's own arrays and keyword parameters; returns one array or a tuple."""

    def asarray(self, array: Array) -> Any:
        """A C-contiguous NumPy array as the backend's own. It may share the memory."""

    def as_strided(self, buffer: Any, shape: Shape, strides: Shape, offset: int) -> Any:
        """A view of a 1-D array from `asarray`. Strides and offset count elements."""

    def to_numpy(self, array: Any) -> Array:
        """Raises TypeError for what is not an array of this backend."""

    def synchronize(self, result: Any) -> None:
        """Return once `result` has been computed."""


def backend_names() -> list[str]:
    return [entry.name for entry in entry_points(group=ENTRY_POINT_GROUP)]


def load_backend(name: str) -> Backend:
    """An installed backend. In `opencl:0.1`, the part after the colon is passed to its factory."""
    key, _, option = name.partition(":")
    for entry in entry_points(group=ENTRY_POINT_GROUP, name=key.lower()):
        try:
            return entry.load()(option or None)
        except ImportError as error:
            raise BackendUnavailable(f"{key} is unavailable: {error}") from error
    raise unknown("backend", name, backend_names())
