"""The front end that the three sets share. It checks a call whole, so a set only launches kernels."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Generic, TypeVar

import numpy as np

from backends.arguments import as_host_array, check_out, scalar_array
from backends.layout import shared_order
from conformance.protocol import Support
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import PYTHON_SCALARS, Array, DType
from conformance.spec.families import Shape
from conformance.spec.model import Spec
from conformance.spec.signature import Signature, bind, resolve

Native = TypeVar("Native")
Run = Callable[..., None]
"""A prepared kernel: a function of the inputs and outputs that fills the outputs."""
_PLAIN_PARAMS = frozenset((bool, int, float, str, tuple, type, type(None)))
"""Those whose repr says all about them."""
_MOST_REMEMBERED = 256
"""Prepared calls of each op."""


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


class KernelSet(ABC, Generic[Native]):
    """Every op of the catalogue as a method, on NumPy arrays or on the set's own arrays."""

    dialect: str | None = None
    array_type: type[Native]

    def __init__(self) -> None:
        self._prepared: dict[Any, Callable[..., None]] = {}
        self._offered = cache(lambda spec: frozenset(self._dtypes(spec)))

    @abstractmethod
    def describe(self) -> Mapping[str, str]:
        """The device, and the versions that decide the results."""

    @abstractmethod
    def asarray(self, array: Any) -> Native:
        """`array` where this set computes."""

    @abstractmethod
    def to_numpy(self, array: Native) -> Array:
        """An array of this set, on the host."""

    @abstractmethod
    def copy(self, array: Native) -> Native:
        """A copy, by the device's own means. Benchmarks take it for the limit of bandwidth."""

    @abstractmethod
    def as_strided(self, buffer: Native, shape: Shape, strides: Shape, offset: int) -> Native:
        """A view of a contiguous 1-D array. Strides and offset count elements."""

    @abstractmethod
    def synchronize(self, result: Any = None) -> None:
        """Wait for the kernels that have been launched."""

    @abstractmethod
    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        """The dtypes in which the set has a kernel for the op."""

    @abstractmethod
    def _empty(self, shape: Shape, dtype: DType, order: Shape | None) -> Native:
        """A new array whose axes lie in memory in `order` from the outermost, or in C order."""

    @abstractmethod
    def _overlap(self, first: Native, second: Native) -> bool:
        """Whether two arrays may share memory."""

    @abstractmethod
    def _same_view(self, first: Native, second: Native) -> bool:
        """Whether two arrays have the same elements at the same indices."""

    @abstractmethod
    def _prepare(self, call: Call[Native]) -> Run:
        """It is kept for later calls with the same shapes, strides and dtypes, so it must not hold the arrays."""

    def support(self, spec: Spec) -> Support | None:
        """What the set's kernel for an op takes, or None if it has none."""
        dtypes = self._offered(spec)
        params = frozenset(spec.parameters)
        return Support(dtypes, params, out=True, promotes=True, validates=True) if dtypes else None

    def kernel(self, spec: Spec) -> Callable[..., Any]:
        """The function for an op."""

        shortcuts: dict[Any, Callable[..., Any]] = {}

        def kernel(*args: Any, out: Any = None, **keywords: Any) -> Any:
            key = self._shortcut_key(args, keywords) if out is None and len(args) == len(spec.inputs) else None
            if key is None:
                return self._call(spec, *bind(spec, args, keywords), out)
            if (shortcut := shortcuts.get(key)) is None:
                if len(shortcuts) >= _MOST_REMEMBERED:
                    shortcuts.clear()
                shortcut = shortcuts[key] = self._shortcut(spec, args, keywords)
            return shortcut(*args)

        kernel.__name__ = kernel.__qualname__ = spec.name
        kernel.__doc__ = spec.summary
        kernel.__dict__["__signature__"] = python_signature(spec)
        return kernel

    def script(self, spec: Spec) -> str:
        """Python source that defines `run`, for a finding's script."""
        name = type(self).__name__.removesuffix("Set").lower()
        return f"import backends\n\nrun = backends.load({name!r}).{spec.name}\n"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        spec = None if name.startswith("_") else catalogue().find(name)
        if spec is None:
            raise AttributeError(f"no op is named {name!r}", name=name, obj=self)
        self.__dict__[name] = kernel = self.kernel(spec)
        return kernel

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *catalogue().paths})

    def _shortcut_key(self, operands: Sequence[Any], params: dict[str, Any]) -> Any:
        """What decides a call on well-formed native arrays, or None for any other call."""
        if params and not _PLAIN_PARAMS.issuperset(map(type, params.values())):
            return None
        key: list[Any] = [repr(params)] if params else []
        for x in operands:
            if type(x) is not self.array_type or self._accept(x) is not x:
                return None
            key += _geometry(x)
        return tuple(key)

    def _shortcut(self, spec: Spec, operands: Sequence[Any], params: dict[str, Any]) -> Callable[..., Any]:
        """The call with its checks and planning done, which cost more than a small kernel."""
        signature = self._resolve(spec, operands, params)
        order = _order(spec, signature.shape, operands)
        allocators = [partial(self._empty, signature.shape, dtype, order) for dtype in signature.result_dtypes]
        count, run = len(spec.outputs), None

        def shortcut(*inputs: Any) -> Any:
            nonlocal run
            outputs = [allocate() for allocate in allocators]
            if 0 not in signature.shape:
                run = run or self._prepare(Call(spec, signature, inputs, outputs))
                run(*inputs, *outputs)
            return outputs[0] if count == 1 else tuple(outputs)

        return shortcut

    def _resolve(self, spec: Spec, operands: Sequence[Any], params: dict[str, Any]) -> Signature:
        signature = resolve(spec, operands, params)
        if signature.undefined:
            raise ValueError(f"{spec.name} of a zero-size axis has no result")
        if signature.dtype not in self._offered(spec):
            raise NotImplementedError(f"{self.describe()['device']} has no {spec.name} in {signature.dtype}")
        return signature

    def _run(self, call: Call[Native]) -> None:
        arrays: list[Any] = [*call.inputs, *call.outputs]
        key = (
            call.spec,
            call.signature.dtype,
            repr(call.signature.params),
            *[x if x is None else _geometry(x) for x in arrays],
        )
        if (run := self._prepared.get(key)) is None:
            if len(self._prepared) >= _MOST_REMEMBERED:
                self._prepared.clear()
            run = self._prepared[key] = self._prepare(call)
        run(*arrays)

    def _accept(self, operand: Any) -> Any:
        """An operand as a native array, a well-formed NumPy array, a Python scalar or None."""
        if isinstance(operand, self.array_type) or operand is None or type(operand) in PYTHON_SCALARS:
            return as_host_array(operand) if isinstance(operand, np.ndarray) else operand
        return as_host_array(operand)

    def _call(self, spec: Spec, operands: Sequence[Any], params: dict[str, Any], out: Any) -> Any:
        operands = [self._accept(operand) for operand in operands]
        signature = self._resolve(spec, operands, params)
        targets = None if out is None else check_out(spec, signature, self._adopt(out), self.array_type)
        inputs = [self._native(x, dtype) for x, dtype in zip(operands, signature.input_dtypes, strict=True)]
        if targets is not None:
            self._call_into(spec, signature, inputs, targets)
            return out[0] if isinstance(out, tuple) and len(out) == 1 else out
        order = _order(spec, signature.shape, inputs)
        outputs: list[Any] = [self._empty(signature.shape, dtype, order) for dtype in signature.result_dtypes]
        if 0 not in signature.shape:
            self._run(Call(spec, signature, inputs, outputs))
        if self.array_type is not np.ndarray and not any(isinstance(x, self.array_type) for x in operands):
            outputs = [self.to_numpy(output) for output in outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _adopt(self, operand: Any) -> Any:
        """An argument as this set's arrays, where it is another library's view of the same device."""
        return operand

    def _native(self, operand: Any, dtype: DType) -> Any:
        if operand is None or isinstance(operand, self.array_type):
            return operand
        return self.asarray(scalar_array(operand, dtype) if type(operand) in PYTHON_SCALARS else operand)

    def _call_into(self, spec: Spec, signature: Signature, inputs: list[Any], targets: tuple[Any, ...]) -> None:
        shape = targets[0].shape
        if 0 in shape:
            return
        outputs = [
            target
            if target.dtype == dtype and self._writes_directly(spec, inputs, target)
            else self._empty(shape, dtype, _order(spec, shape, inputs))
            for target, dtype in zip(targets, signature.result_dtypes, strict=True)
        ]
        self._run(Call(spec, signature, inputs, outputs))
        for output, target in zip(outputs, targets, strict=True):
            if output is not target:
                self._copy(output, target)

    def _writes_directly(self, spec: Spec, inputs: list[Any], target: Any) -> bool:
        if not self._is_plain(target):
            return False
        in_place = spec.family == "elementwise"
        shared = (x for x in inputs if x is not None and self._overlap(x, target))
        return all(in_place and self._same_view(x, target) for x in shared)

    def _is_plain(self, target: Any) -> bool:
        """Whether kernels can write to it: native, and on the host also aligned and in native byte order."""
        return isinstance(target, self.array_type) and self._accept(target) is target

    def _copy(self, source: Any, target: Any) -> None:
        if self._is_plain(target):
            self.astype(source, dtype=target.dtype, out=target)
        else:
            np.copyto(target, self.to_numpy(source), casting="unsafe")


def _geometry(array: Any) -> tuple[DType, Shape, Shape]:
    return array.dtype, array.shape, array.strides


def _order(spec: Spec, shape: Shape, inputs: Sequence[Any]) -> Shape | None:
    """A new output lies in memory as its inputs do."""
    if len(shape) < 2:
        return None
    if spec.family == "convolution":
        shape, inputs = inputs[0].shape, inputs[:1]
    return shared_order(shape, tuple([(x.shape, x.strides) for x in inputs if x is not None]))


def python_signature(spec: Spec) -> inspect.Signature:
    """An op's signature, for `help` and editors."""
    make, required = inspect.Parameter, inspect.Parameter.empty
    inputs = [make(x.name, make.POSITIONAL_OR_KEYWORD, default=None if x.optional else required) for x in spec.inputs]
    params = [make(name, make.KEYWORD_ONLY, default=spec.defaults.get(name, required)) for name in spec.parameters]
    return inspect.Signature([*inputs, *params, make("out", make.KEYWORD_ONLY, default=None)])
