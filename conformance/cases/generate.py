"""The cases of one op in one dtype: the covering set, then random search, all fitted to the kernel."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from conformance.cases.case import Case, Operand, all_traits, plain_case
from conformance.cases.coarse import coarse_cases, coarse_recipe
from conformance.cases.drawn import draw_recipes
from conformance.cases.elementwise import ElementwiseCases
from conformance.cases.folds import FoldCases
from conformance.cases.layout import PLAIN, Layout, traits
from conformance.cases.recipe import Recipe
from conformance.oracle.evaluate import constant
from conformance.oracle.folds import fold_of
from conformance.protocol import Support
from conformance.spec.dtypes import Array, DType
from conformance.spec.fields import expand
from conformance.spec.model import Call, Spec
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature, input_dtypes

RANDOM_CASES = {True: 4, False: 12}
"""With and without `quick`."""


_THOROUGH = frozenset([*range(4096), 65536])
"""The sizes of the pools, and of every 16-bit input."""


def source_for(rules: Rules, random: np.random.Generator, quick: bool) -> ElementwiseCases | FoldCases:
    if rules.spec.family == "elementwise":
        return ElementwiseCases(rules.spec, rules.dtype, random, quick)
    return FoldCases(rules.spec, rules.dtype, random, quick, fold_of(rules))


def generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    cases = _generate(rules, support, seed, quick)
    return coarse_cases(cases, rules.spec) if support.compiles_each_shape else cases


def _generate(rules: Rules, support: Support, seed: int, quick: bool) -> Iterator[Case]:
    spec = rules.spec
    random = np.random.default_rng([seed, zlib.crc32(f"{spec.name} {rules.dtype}".encode())])
    source = source_for(rules, random, quick)
    examples = [example_case(spec, rules.dtype, one) for one in spec.examples if rules.dtype in expand(one.dtypes)]
    drawn = draw_recipes(spec, seed, random, RANDOM_CASES[quick])
    choices = _parameter_choices(spec, random)
    for item in chain(source.covering(), drawn, examples):
        if item in examples:
            variants = [item.params]
        elif isinstance(item, Case) and spec.family == "elementwise" and spec.params and item.size in _THOROUGH:
            # These cases hold the values that matter most, so they meet every value of each parameter.
            variants = [next(choices) for _ in range(max(len(param.candidates) for param in spec.params.values()))]
        else:
            variants = [{**next(choices), **item.params}]
        for params in variants:
            case = replace(item, params=_passable(spec, support, params))
            if isinstance(case, Recipe):
                case = coarse_recipe(case, spec) if support.compiles_each_shape else case
                case = build(case, source.values.fill(case))
            if fitted := fit(case, spec, support):
                yield fitted


def build(recipe: Recipe, arrays: list[Array]) -> Case:
    layouts = recipe.layouts or (PLAIN,) * len(arrays)
    return Case(tuple(map(Operand, arrays, layouts)), recipe.params, recipe.out)


def written_array(written: Any, dtype: DType) -> Array:
    """An array from the nested lists of formulas in a YAML file."""
    texts = np.array(written, str)
    return np.array([constant(text, dtype) for text in texts.ravel().tolist()], dtype).reshape(texts.shape)


def example_case(spec: Spec, dtype: DType, example: Call) -> Case:
    if len(example.inputs) != len(spec.inputs) or not example.params.keys() <= spec.parameters.keys():
        raise ValueError(f"{spec.name} takes {len(spec.inputs)} inputs, and the params {list(spec.parameters)}")
    params = {name: spec.parameters[name].read(name, value) for name, value in example.params.items()}
    return plain_case(*map(written_array, example.inputs, input_dtypes(spec, dtype)), **params)


def _parameter_choices(spec: Spec, random: np.random.Generator) -> Iterator[dict[str, Any]]:
    """The defaults, then rounds in which each parameter takes each of its values in a new order."""
    candidates = {name: param.candidates for name, param in spec.parameters.items() if name != "axis"}
    yield {name: values[0] for name, values in candidates.items()}
    length = max(map(len, candidates.values()), default=1)
    while True:
        orders = {name: random.permutation(length) for name in candidates}
        for turn in range(length):
            yield {name: values[orders[name][turn] % len(values)] for name, values in candidates.items()}


def _passable(spec: Spec, support: Support, params: Any) -> dict[str, Any]:
    """Parameters that the kernel does not take stay at their defaults."""
    return {name: value for name, value in params.items() if name in support.params or name not in spec.defaults}


def fit(case: Case, spec: Spec, support: Support) -> Case | None:
    """The case without what the kernel does not take, or None if nothing of its point would be left."""
    signature = case.signature(spec)
    if signature is None:
        return case if support.validates else None
    own_dtypes = all(
        x.drawn.dtype == dtype and not x.python for x, dtype in zip(case.operands, signature.input_dtypes, strict=True)
    )
    if not (own_dtypes or support.promotes):
        return None
    if case.out is not None:
        case = replace(case, out=_fitted_out(case, spec, signature) if support.out else None)
    if support.layouts is None or all_traits(case, spec, signature) <= support.layouts:
        return case
    if (case.traits & {"empty", "scalar"}) - support.layouts:
        return None
    operands = [x if x.traits <= support.layouts else x.laid_out(PLAIN) for x in case.operands]
    if "broadcast" not in support.layouts and spec.family == "elementwise":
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
    return case.out if alike and writable and spec.family == "elementwise" else PLAIN
