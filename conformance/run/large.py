"""Checks arrays of more than 2^31 elements, where a 32-bit index wraps around.

The input repeats one row of prime length, so every row of the result must pass as the first does, and a
wrapped index lands in the wrong column. The arrays never leave the kernel's process.
"""

import os
from dataclasses import replace
from math import prod

import numpy as np
import psutil

from conformance.cases.fitting import fit
from conformance.cases.generate import source_for
from conformance.cases.job import Outcome
from conformance.cases.recipe import Recipe
from conformance.judge.verdict import Trial
from conformance.oracle.expected import Oracle
from conformance.protocol import Support
from conformance.run.examination import Examination
from conformance.run.host import Caller
from conformance.run.repeated import RepeatedJob, perform_repeated
from conformance.run.settings import Settings
from conformance.run.worker import Died
from conformance.spec.signature import Signature

ROW = 65521
ELEMENTS = int(os.environ.get("CONFORMANCE_LARGE_ELEMENTS", 2**31 + 2**20))
_PATIENCE = 30
"""Times the usual limit for a call."""


def check_large(caller: Caller, examination: Examination, oracle: Oracle, support: Support, settings: Settings) -> None:
    spec, random = oracle.rules.spec, np.random.default_rng(settings.seed)
    source = source_for(
        oracle.rules, replace(support, layouts=frozenset(), compiles_each_shape=False), random, quick=True
    )
    params = spec.required_params
    wish = Recipe(((1, ROW),) * len(spec.inputs), "plain") if spec.elementwise else source.row(ROW)
    passed = {name: value for name, value in wish.params.items() if name in support.params}
    case = source.build(replace(wish, params=params | passed))
    case = case and fit(case, spec, support)
    if not case or not (signature := case.signature(spec)) or not any(repeated := _repeated(signature)):
        examination.note = "no large arrays: the op has no first axis along which its results are independent"
        return
    trial, arrays = Trial(case, oracle), [x.argument for x in case.operands]
    row_sizes = [x.size for x, repeats in zip(arrays, repeated, strict=False) if repeats]
    rows = ELEMENTS // max(*row_sizes, *map(prod, signature.shapes)) + 1
    # A device may hold a copy of each.
    row_bytes = sum(x.nbytes for x, repeats in zip(arrays, repeated, strict=False) if repeats)
    row_bytes += sum(
        prod(shape) * dtype.itemsize for shape, dtype in zip(signature.shapes, signature.result_dtypes, strict=True)
    )
    if 2 * rows * row_bytes > psutil.virtual_memory().available:
        examination.note = "too little memory for the large arrays"
        return
    for reverse in (False, True) if "reversed" in (support.layouts or ["reversed"]) else (False,):
        job = RepeatedJob(spec.name, arrays, repeated, case.params, rows, reverse)
        try:
            outcomes = caller.apply(perform_repeated, job, timeout=_PATIENCE * settings.timeout)
        except Died as died:
            outcomes = [Outcome(failure=died.args[0], detail=died.args[1])]
        for outcome in outcomes:
            examination.record_large(
                trial, trial.judge(outcome), rows * max(row_sizes) // len(outcomes), outcome.detail
            )


def _repeated(signature: Signature) -> list[bool]:
    """Which inputs have the first axis of the outputs, if that is of size one and nothing is folded along it."""
    program, binding = signature.program, signature.binding
    if not program or not binding:
        return [True] * len(signature.input_dtypes)
    firsts = {labels[0] if labels else None for labels in binding.outputs}
    label = firsts.pop() if len(firsts) == 1 else None
    if not label or label[0] not in program.independent or any(label in labels[1:] for labels in binding.inputs):
        return []
    return [label in labels for labels in binding.inputs] if binding.extents[label] == 1 else []
