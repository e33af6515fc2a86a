"""The cases of one op in one dtype: the covering set, then random search, all fitted to the kernel."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from conformance.cases.case import ABSENT, Case, Operand, plain_case
from conformance.cases.coarse import coarse_cases, coarse_recipe
from conformance.cases.drawn import draw_recipes
from conformance.cases.elementwise import ElementwiseCases
from conformance.cases.fitting import fit
from conformance.cases.folds import FoldCases
from conformance.cases.layout import PLAIN
from conformance.cases.norms import NormCases
from conformance.cases.parameters import ParameterChoices
from conformance.cases.recipe import Recipe
from conformance.cases.windows import ConvolutionCases, FilterCases, LocalNormCases
from conformance.oracle.evaluate import constant
from conformance.oracle.folds import fold_of
from conformance.protocol import Support
from conformance.spec.dtypes import Array, DType
from conformance.spec.fields import expand
from conformance.spec.model import Call, Spec
from conformance.spec.overrides import Rules
from conformance.spec.signature import input_dtypes

RANDOM_CASES = {True: 4, False: 12}
"""With and without `quick`."""
_THOROUGH = frozenset([*range(4096), 65536])
"""The sizes of the pools, and of every 16-bit input."""
_SOURCES: dict[str, Any] = {
    "elementwise": ElementwiseCases,
    "norm": NormCases,
    "local_norm": LocalNormCases,
    "convolution": ConvolutionCases,
    "filter": FilterCases,
}


def source_for(rules: Rules, random: np.random.Generator, quick: bool) -> Any:
    """What gives a family's `covering()` set, and the `values` that fill a recipe."""
    if rules.spec.form == "fold":
        return FoldCases(rules.spec, rules.dtype, random, quick, fold_of(rules))
    return _SOURCES[rules.spec.family](rules.spec, rules.dtype, random, quick)


def generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    cases = _generate(rules, support, seed, quick)
    return coarse_cases(cases, rules.spec) if support.compiles_each_shape else cases


def _generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    spec = rules.spec
    random = np.random.default_rng([seed, zlib.crc32(f"{spec.name} {rules.dtype}".encode())])
    source, choices = (
        source_for(rules, random, quick),
        ParameterChoices(spec, rules.dtype, support.params, random, quick),
    )
    for item in chain(source.covering(), draw_recipes(spec, seed, random, RANDOM_CASES[quick])):
        # These cases hold the values that matter most, so they meet every value of each parameter.
        thorough = isinstance(item, Case) and spec.family == "elementwise" and item.size in _THOROUGH
        for _ in range(choices.period if thorough else 1):
            case = replace(item, params=choices.next(item.params))
            if isinstance(case, Recipe):
                case = coarse_recipe(case, spec) if support.compiles_each_shape else case
                case = build(case, source.values.fill(case))
            if fitted := fit(case, spec, support):
                yield fitted
    for example in spec.examples:
        if rules.dtype in expand(example.dtypes):
            case = example_case(spec, rules.dtype, example)
            if fitted := fit(replace(case, params=choices.passable({**spec.defaults, **case.params})), spec, support):
                yield fitted


def build(recipe: Recipe, arrays: list[Any]) -> Case:
    pairs = zip(arrays, chain(recipe.layouts, repeat(PLAIN)), strict=False)
    return Case(tuple(ABSENT if x is None else Operand(x, layout) for x, layout in pairs), recipe.params, recipe.out)


def written_array(written: Any, dtype: DType) -> Array:
    """An array from the nested lists of formulas in a YAML file."""
    texts = np.array(written, str)
    return np.array([constant(text, dtype) for text in texts.ravel().tolist()], dtype).reshape(texts.shape)


def example_case(spec: Spec, dtype: DType, example: Call) -> Case:
    required = sum(not operand.optional for operand in spec.inputs)
    if not required <= len(example.inputs) <= len(spec.inputs) or not example.params.keys() <= spec.parameters.keys():
        raise ValueError(f"{spec.name} takes {len(spec.inputs)} inputs, and the params {list(spec.parameters)}")
    params = {name: spec.parameters[name].read(name, value) for name, value in example.params.items()}
    return plain_case(*map(written_array, example.inputs, input_dtypes(spec, dtype)), **params)
