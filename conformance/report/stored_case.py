"""A case as JSON, bit for bit."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from conformance.cases.case import ABSENT, Case, Operand
from conformance.cases.layout import PLAIN, Layout, geometry
from conformance.errors import UsageError
from conformance.spec.dtypes import as_dtype
from conformance.spec.model import Spec

MAX_ELEMENTS = 1 << 26
"""Of an operand with its gaps."""


class StoredOperand(BaseModel):
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    layout: Layout = PLAIN
    python: bool = False
    data: str
    """The elements in C order, little-endian, through zlib and base64."""

    @classmethod
    def of(cls, x: Operand) -> "StoredOperand":
        return cls(
            dtype=x.drawn.dtype.name, shape=x.drawn.shape, layout=x.layout, python=x.python, data=packed(x.values)
        )

    def restore(self) -> Operand:
        dtype = as_dtype(self.dtype)
        if max(math.prod(self.shape), geometry(self.layout, self.shape)[2]) > MAX_ELEMENTS:
            raise ValueError(f"an operand has at most {MAX_ELEMENTS} elements")
        raw = zlib.decompressobj().decompress(base64.b64decode(self.data), math.prod(self.shape) * dtype.itemsize + 1)
        return Operand(np.frombuffer(raw, dtype).reshape(self.shape), self.layout, self.python)


class StoredCase(BaseModel):
    operands: list[StoredOperand | None]
    params: dict[str, Any] = Field(default_factory=dict)
    out: Layout | NonNegativeInt | None = None

    @classmethod
    def of(cls, case: Case) -> "StoredCase":
        operands = [None if x.absent else StoredOperand.of(x) for x in case.operands]
        return cls(operands=operands, params=plain_params(case), out=case.out)

    def restore(self, spec: Spec) -> Case:
        try:
            params = {
                name: spec.parameters[name].accept(name, value) if name in spec.parameters else value
                for name, value in self.params.items()
            }
            return Case(tuple(x.restore() if x else ABSENT for x in self.operands), params, self.out)
        except (ValueError, TypeError, IndexError, zlib.error) as error:
            raise UsageError(f"a stored case of {spec.name} is damaged: {error}") from None


def packed(values: Any) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()


def plain_params(case: Case) -> dict[str, Any]:
    return {name: value.name if isinstance(value, np.dtype) else value for name, value in case.params.items()}
