"""Stand-ins for library calls whose fixed cost would be most of the time that a small array takes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conformance.spec.axes import Shape
from conformance.spec.dtypes import Array

if TYPE_CHECKING:
    lazy = cached_property
else:

    class lazy(cached_property):
        """A cached property without the lock that Python 3.11 takes."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value


def broadcast(values: Any, shape: Shape) -> Array:
    """As `np.broadcast_to`, except that an array of this shape is returned as it is."""
    return values if isinstance(values, np.ndarray) and values.shape == shape else np.broadcast_to(values, shape)


def anywhere(values: Any) -> np.bool_:
    """As `np.any`, for an array or a scalar."""
    return values.any() if isinstance(values, np.ndarray) else np.bool_(values)
