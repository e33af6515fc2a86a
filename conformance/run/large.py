"""Checks arrays of more than 2^31 elements, where a 32-bit index wraps around.

The input repeats one row of prime length, so every row of the result must pass as the first does, and a
wrapped index lands in the wrong column. The arrays never leave the kernel's process.
"""

import os

import numpy as np
import psutil

from conformance.cases.case import plain_case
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

ROW = 65521
ELEMENTS = int(os.environ.get("CONFORMANCE_LARGE_ELEMENTS", 2**31 + 2**20))
_PATIENCE = 30
"""Times the usual limit for a call."""


def check_large(caller: Caller, examination: Examination, oracle: Oracle, support: Support, settings: Settings) -> None:
    spec, random = oracle.rules.spec, np.random.default_rng(settings.seed)
    elementwise, rows = spec.family == "elementwise", ELEMENTS // ROW + 1
    if spec.form == "layer" or not (elementwise or "axis" in support.params):
        return
    params = {name: param.candidates[0] for name, param in spec.parameters.items() if param.required}
    recipe = Recipe(
        ((1, ROW),) * len(spec.inputs),
        "plain" if elementwise else "exact",
        params=params | ({} if elementwise else {"axis": 1}),
    )
    arrays = source_for(oracle.rules, random, quick=True).values.fill(recipe)
    trial = Trial(plain_case(*arrays, **recipe.params), oracle)
    assert trial.signature is not None
    written = len(spec.outputs) * np.prod(trial.signature.shape) * trial.signature.result_dtype.itemsize
    # A device may hold a copy of each.
    if 2 * rows * (sum(array.nbytes for array in arrays) + written) > psutil.virtual_memory().available:
        examination.note = "too little memory for the large arrays"
        return
    for reverse in (False, True) if "reversed" in (support.layouts or ["reversed"]) else (False,):
        job = RepeatedJob(spec.name, arrays, recipe.params, rows, reverse)
        try:
            outcomes = caller.apply(perform_repeated, job, timeout=_PATIENCE * settings.timeout)
        except Died as died:
            outcomes = [Outcome(failure=died.args[0], detail=died.args[1])]
        for outcome in outcomes:
            examination.record_large(trial, trial.judge(outcome), rows * ROW // len(outcomes), outcome.detail)
