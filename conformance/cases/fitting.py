"""Fits a case to what a kernel says that it takes."""

from dataclasses import replace

import numpy as np

from conformance.cases.case import ABSENT, Case, Operand, all_traits
from conformance.cases.layout import PLAIN, Layout, traits
from conformance.protocol import Support
from conformance.spec.model import Spec
from conformance.spec.signature import Signature


def fit(case: Case, spec: Spec, support: Support) -> Case | None:
    """The case without what the kernel does not take, or None if nothing of its point would be left."""
    if len(case.operands) != (count := len(spec.inputs) - support.inputs_left_out):
        case = replace(case, operands=(*case.operands, *[ABSENT] * count)[:count])
    if any(x.absent for x in case.operands[: support.inputs_needed]):
        return None
    signature = case.signature(spec)
    if signature is None:
        return case if support.validates else None
    pairs = zip(case.operands, signature.input_dtypes, strict=False)
    if not support.promotes and not all(x.absent or (x.drawn.dtype == dtype and not x.python) for x, dtype in pairs):
        return None
    if case.out is not None:
        case = replace(case, out=_fitted_out(case, spec, signature) if support.out else None)
    if support.layouts is None or all_traits(case, signature) <= support.layouts:
        return case
    if (case.traits & {"empty", "scalar"}) - support.layouts:
        return None
    operands = [x if x.traits <= support.layouts else x.laid_out(PLAIN) for x in case.operands]
    if "broadcast" not in support.layouts and signature.binding and signature.binding.stretched:
        return None
    if "broadcast" not in support.layouts and spec.elementwise:
        full = signature.shape
        operands = [x if x.drawn.shape == full else Operand(np.broadcast_to(x.values, full)) for x in operands]
    keeps_out = not isinstance(case.out, Layout) or traits(case.out, signature.shape) <= support.layouts
    return Case(tuple(operands), case.params, case.out if keeps_out else PLAIN)


def _fitted_out(case: Case, spec: Spec, signature: Signature) -> Layout | int:
    if isinstance(case.out, Layout):
        ranks = {len(case.out.order), len(case.out.steps)} - {0}
        return case.out if ranks <= {len(signature.shape)} else Layout(pad=case.out.pad, offset=case.out.offset)
    assert case.out is not None
    shared = case.operands[case.out]
    alike = (shared.drawn.shape, shared.drawn.dtype) == (signature.shape, signature.result_dtype)
    # Only elementwise kernels are expected to work in place.
    writable = not shared.python and not shared.traits & {"broadcast", "overlapping"}
    return case.out if alike and writable and spec.elementwise else PLAIN
