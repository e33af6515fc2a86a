"""The covering set of norms along an axis: a fold's lines, with a vector for each other operand."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.cases import numbers
from conformance.cases.case import Case, plain_case
from conformance.cases.fold_values import FoldValues
from conformance.cases.folds import FoldCases
from conformance.cases.layout import PLAIN, Layout
from conformance.cases.recipe import Recipe
from conformance.oracle.evaluate import constant
from conformance.spec.dtypes import FLOAT64, DType
from conformance.spec.fields import pick
from conformance.spec.model import Input, Spec

_VECTOR_VIEWS = (Layout(steps=(-1,)), Layout(steps=(3,), offset=1), Layout(steps=(0,)))


class NormValues(FoldValues):
    def fill(self, recipe: Recipe) -> list[Any]:
        shape, axis = recipe.shapes[0], {**self._spec.defaults, **recipe.params}["axis"]
        if not -len(shape) <= axis < len(shape):
            return [np.zeros(shape, self._dtype)]
        return [*super().fill(recipe), *(self._vector(operand, shape[axis]) for operand in self._spec.inputs[1:])]

    def _vector(self, operand: Input, length: int) -> Any:
        random = self._random
        if operand.optional and random.random() < 0.25:
            return None
        low, high = (constant(end, FLOAT64) for end in pick(operand.domain, self._dtype) or ("-2", "2"))
        # Small variances are where epsilon matters.
        sizes = random.choice([1, 1, 1, 1, 1, 30, 1e-3, 1e-5, 0], length)
        return numbers.cast(random.uniform(low, high, length) * sizes, self._dtype)


class NormCases(FoldCases):
    def __init__(self, spec: Spec, dtype: DType, random: numbers.Random, quick: bool) -> None:
        super().__init__(spec, dtype, random, quick, "var")
        self.values = NormValues(spec, dtype, random, "var")

    def covering(self) -> Iterator[Recipe | Case]:
        yield self._along((3, 19, 41, 57), 1, "plain")
        for shape, axis in (((2, 5, 7, 9), 1), ((2, 7, 9, 19), -1), ((1, 3, 33, 67), 1), ((2, 4, 5, 3), 3)):
            yield self._along(shape, axis, "mixed")
            yield self._along(shape, axis, "plain", Layout(order=(0, 2, 3, 1)), out=PLAIN)
        vectors = len(self._spec.inputs) - 1
        for turn, axis in enumerate((1, 0, 1, 0, 1, 0)):
            views = [_VECTOR_VIEWS[(turn + own) % 3] for own in range(vectors)]
            yield replace(self._along((37, 70), axis, "plain"), layouts=(PLAIN, *views))
        yield plain_case(np.ones((2, 3), self._dtype), *[np.ones(4, self._dtype)] * vectors)
        yield from super().covering()

    def _long_lines(self) -> Iterator[Recipe]:
        """A norm costs the oracle ten times what a sum does."""
        yield self._along((1, 2**17 + 19), 1, "spike")
        for variant, values in enumerate(("nan", "spike", "offset", "equal", "large")):
            yield self._along((2, 4096 + variant), 1, values, variant=variant)
