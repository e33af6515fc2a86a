"""The cases of one op in one dtype: the covering set, then random search, all fitted to the kernel."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from conformance.cases.arrays import ArrayCases
from conformance.cases.case import Case, plain_case
from conformance.cases.coarse import coarse_cases
from conformance.cases.drawn import draw_recipes
from conformance.cases.elementwise import ElementwiseCases
from conformance.cases.fitting import fit
from conformance.cases.parameters import ParameterChoices
from conformance.oracle.evaluate import constant
from conformance.protocol import Support
from conformance.spec.dtypes import Array, DType
from conformance.spec.fields import expand
from conformance.spec.model import Call, Spec
from conformance.spec.overrides import Rules

RANDOM_CASES = {True: 4, False: 12}
"""With and without `quick`."""
_THOROUGH = frozenset([*range(4096), 65536])
"""The sizes of the pools, and of every 16-bit input."""


def source_for(rules: Rules, support: Support, random: np.random.Generator, quick: bool) -> Any:
    """What gives the `covering()` set, and can `build` a case from an item of it that has no values yet."""
    if rules.spec.elementwise:
        return ElementwiseCases(rules.spec, rules.dtype, random, quick)
    return ArrayCases(rules.spec, rules.dtype, random, quick, support)


def generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    cases = _generate(rules, support, seed, quick)
    return coarse_cases(cases, rules.spec) if support.compiles_each_shape else cases


def _generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    spec = rules.spec
    random = np.random.default_rng([seed, zlib.crc32(f"{spec.name} {rules.dtype}".encode())])
    source = source_for(rules, support, random, quick)
    choices = ParameterChoices(spec, rules.dtype, support.params, random, quick)
    for item in chain(source.covering(), draw_recipes(spec, rules.dtype, seed, random, RANDOM_CASES[quick])):
        # These cases hold the values that matter most, so they meet every value of each parameter.
        thorough = isinstance(item, Case) and spec.elementwise and item.size in _THOROUGH
        for _ in range(choices.period if thorough else 1):
            case = replace(item, params=choices.next(item.params))
            case = case if isinstance(case, Case) else source.build(case)
            if case and (fitted := fit(case, spec, support)):
                yield fitted
    for example in spec.examples:
        if rules.dtype in expand(example.dtypes):
            case = example_case(spec, rules.dtype, example)
            if fitted := fit(replace(case, params=choices.passable({**spec.defaults, **case.params})), spec, support):
                yield fitted


def written_array(written: Any, dtype: DType) -> Array:
    """An array from the nested lists of formulas in a YAML file."""
    texts = np.array(written, str)
    return np.array([constant(text, dtype) for text in texts.ravel().tolist()], dtype).reshape(texts.shape)


def example_case(spec: Spec, dtype: DType, example: Call) -> Case:
    required = sum(not operand.optional for operand in spec.inputs)
    if not required <= len(example.inputs) <= len(spec.inputs) or not example.params.keys() <= spec.parameters.keys():
        raise ValueError(f"{spec.name} takes {len(spec.inputs)} inputs, and the params {list(spec.parameters)}")
    params = {name: spec.parameters[name].read(name, value) for name, value in example.params.items()}
    return plain_case(*map(written_array, example.inputs, spec.input_dtypes(dtype)), **params)
