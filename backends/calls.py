"""A call with its checks and planning done, which cost more than a small kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from backends.arguments import as_host_array, check_out, scalar_array
from backends.layout import shared_order
from conformance.spec.dtypes import PYTHON_SCALARS, DType
from conformance.spec.families import Params
from conformance.spec.model import Spec
from conformance.spec.signature import Signature, resolve

if TYPE_CHECKING:
    from backends.kernel_set import KernelSet

Native = TypeVar("Native")
Run = Callable[..., None]
"""A prepared kernel: a function of the inputs and outputs that fills the outputs."""


@dataclass(slots=True)
class Call(Generic[Native]):
    """A checked call, with outputs that are not empty.

    An input still has its own dtype; the set converts it to `signature.input_dtypes` as it reads. An optional
    input that was left out is None. An output shares no memory with an input, except that in an elementwise
    op it may be the very same view.
    """

    spec: Spec
    signature: Signature
    inputs: Sequence[Native]
    outputs: Sequence[Native]


class PreparedCall:
    """It serves every call with the same parameters, dtypes, shapes, strides and flags."""

    def __init__(
        self, kernels: "KernelSet[Any]", spec: Spec, operands: list[Any], params: Params, targets: list[Any], out: Any
    ) -> None:
        accepted = [as_host_array(x) if type(x) is np.ndarray else x for x in operands]
        self._kernels, self._spec, self._signature = kernels, spec, resolve(spec, accepted, params)
        signature, native = self._signature, kernels.array_type
        if signature.undefined:
            raise ValueError(f"{spec.name} of a zero-size axis has no result")
        if signature.dtype not in kernels._offered(spec):
            raise NotImplementedError(f"{kernels.describe()['device']} has no {spec.name} in {signature.dtype}")
        if out is not None:
            check_out(spec, signature, targets, given_as_tuple=isinstance(out, tuple))
        self._foreign = [k for k, x in enumerate(operands) if x is not None and not self._is_plain(x)]
        self._downloads = native is not np.ndarray and not any(type(x) is native for x in operands)
        self._writable = [
            self._is_plain(y) and y.dtype == own for y, own in zip(targets, signature.result_dtypes, strict=False)
        ]
        shape = targets[0].shape if targets else signature.shape
        order = _order(spec, shape, [x for x in accepted if hasattr(x, "strides")])
        self._allocators = [kernels._allocator(shape, dtype, order) for dtype in signature.result_dtypes]
        self._is_empty = 0 in shape
        self._runs: dict[tuple[bool, ...], Run] = {}
        self._usual_run: Run | None = None

    def into_new(self, operands: list[Any]) -> Any:
        if self._usual_run:
            self._usual_run(*operands, output := self._allocators[0]())
            return output
        outputs = [allocate() for allocate in self._allocators]
        self._run((), self._inputs(operands), outputs)
        if len(outputs) == 1 and not (self._foreign or self._is_empty):
            self._usual_run = self._runs[()]
        outputs = list(map(self._kernels.to_numpy, outputs)) if self._downloads else outputs
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def into(self, operands: list[Any], targets: list[Any]) -> None:
        inputs, outputs = self._inputs(operands), list(targets)
        direct = tuple([self._writable[k] and not self._spoils(inputs, y) for k, y in enumerate(targets)])
        if all(direct):
            self._run(direct, inputs, outputs)
            return
        outputs = [y if own else allocate() for y, own, allocate in zip(targets, direct, self._allocators, strict=True)]
        self._run(direct, inputs, outputs)
        for output, target in zip(outputs, targets, strict=True):
            if output is not target and self._is_plain(target):
                self._kernels.astype(output, dtype=target.dtype, out=target)
            elif output is not target:
                np.copyto(target, self._kernels.to_numpy(output), casting="unsafe")

    def _inputs(self, operands: list[Any]) -> list[Any]:
        for position in self._foreign:
            operands[position] = self._native(operands[position], self._signature.input_dtypes[position])
        return operands

    def _native(self, operand: Any, dtype: DType) -> Any:
        return self._kernels.asarray(scalar_array(operand, dtype) if type(operand) in PYTHON_SCALARS else operand)

    def _run(self, direct: tuple[bool, ...], inputs: list[Any], outputs: list[Any]) -> None:
        if not self._is_empty:
            if direct not in self._runs:
                self._runs[direct] = self._kernels._prepare(Call(self._spec, self._signature, inputs, outputs))
            self._runs[direct](*inputs, *outputs)

    def _is_plain(self, array: Any) -> bool:
        """Whether kernels can address it: native, and on the host also aligned and in native byte order."""
        return type(array) is self._kernels.array_type and self._kernels.asarray(array) is array

    def _spoils(self, inputs: list[Any], target: Any) -> bool:
        """Whether writing it could change an element before that is read."""
        for x in inputs:
            shared = x is not None and self._kernels._overlap(x, target)
            if shared and not (self._spec.family == "elementwise" and self._kernels._same_view(x, target)):
                return True
        return False


def _order(spec: Spec, shape: tuple[int, ...], inputs: Sequence[Any]) -> tuple[int, ...] | None:
    """A new output lies in memory as its inputs do."""
    if len(shape) < 2:
        return None
    if spec.family == "convolution":
        shape, inputs = inputs[0].shape, inputs[:1]
    return shared_order(shape, tuple([(x.shape, x.strides) for x in inputs]))
