"""The Numba set: explicit SIMD loops under shared layout drivers, threaded for large arrays."""

from collections.abc import Callable, Mapping, Sequence

import numba
from numba.core.registry import cpu_target

from backends.expressions import expressed_dtypes
from backends.host_set import HostSet
from backends.kernel_set import Call
from backends.layout import plan_fold
from backends.numba_set import elementwise, folds
from backends.numba_set.fold_loops import fold_loop
from backends.numba_set.loops import elementwise_loop
from conformance.spec.dtypes import Array, DType
from conformance.spec.model import Spec


class NumbaSet(HostSet):
    def describe(self) -> Mapping[str, str]:
        processor = cpu_target.target_context.codegen().magic_tuple()[1]
        return {
            "device": f"CPU ({processor})",
            "threads": str(numba.config.NUMBA_NUM_THREADS),
            "numba": numba.__version__,
        }

    def _dtypes(self, spec: Spec) -> Sequence[DType]:
        return expressed_dtypes(spec)

    def _prepare(self, call: Call[Array]) -> Callable[..., None]:
        spec, signature = call.spec, call.signature
        if spec.family != "elementwise":
            x, out = call.inputs[0], call.outputs[0]
            loop = fold_loop(spec.name, spec.family, x.dtype, signature.dtype, signature.result_dtype)
            return folds.prepare(loop, spec.family, plan_fold(spec, x, out, signature.params), x, out, signature.params)
        numbers, choices = call.split_params()
        operands = [*call.inputs, *numbers]
        dtypes = (*signature.input_dtypes, *(number.dtype for number in numbers))
        loop = elementwise_loop(spec, tuple(x.dtype for x in operands), dtypes, signature.result_dtype, choices)
        run, count = elementwise.prepare(loop, operands, call.outputs), len(call.inputs)
        return (lambda *arrays: run(*arrays[:count], *numbers, *arrays[count:])) if numbers else run
