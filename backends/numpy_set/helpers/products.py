"""Products of matrices."""

from typing import Any

import numpy as np


def matmul(x1: Any, x2: Any, dtype: Any = None) -> Any:
    return np.matmul(x1, x2, dtype=dtype)
