"""Each op as an expression over traced values. The Numba set compiles it to SIMD lanes, and OpenCL's to C."""

from collections.abc import Callable, Sequence
from typing import Any

from backends.expressions import complex_ops, real_ops
from backends.expressions.convert import astype
from backends.expressions.folds import FOLDS
from conformance.spec.dtypes import KINDS, DType
from conformance.spec.model import Spec


def expression_for(op: str, dtype: DType) -> Callable[..., Any] | None:
    """The function of the op's name, among those for the dtype's kind."""
    module = complex_ops if KINDS[dtype] == "complex" else real_ops
    return astype if op == "astype" else getattr(module, op, None)


def expressed_dtypes(spec: Spec) -> Sequence[DType]:
    if spec.family == "elementwise":
        return [dtype for dtype in spec.supported if expression_for(spec.name, dtype)]
    return spec.supported if spec.name in FOLDS else ()
