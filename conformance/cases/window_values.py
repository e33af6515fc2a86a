"""Classes of values for convolutions, image filters and local norms."""

import math
from typing import Any

import numpy as np

from conformance.cases import numbers
from conformance.cases.recipe import Recipe
from conformance.spec.dtypes import FLOAT32, Array, DType, float_format, integer_range, is_inexact
from conformance.spec.families import Params, Shape
from conformance.spec.layers import transposition
from conformance.spec.model import Spec
from conformance.spec.signature import input_dtypes

CLASSES = ("exact", "plain", "large", "sprinkled", "scaled", "spike", "positive", "tiny")


class WindowValues:
    def __init__(self, spec: Spec, dtype: DType, random: numbers.Random) -> None:
        self._spec, self._dtypes, self._random = spec, input_dtypes(spec, dtype), random

    def fill(self, recipe: Recipe) -> list[Any]:
        params, random = {**self._spec.defaults, **recipe.params}, self._random
        draw = (
            self._quantized if self._spec.quantized else self._floats if is_inexact(self._dtypes[0]) else self._pixels
        )
        arrays: list[Any] = []
        for position, shape in enumerate(recipe.shapes):
            values = numbers.cast(draw(recipe, position, params), self._dtypes[position])
            if len(shape) == 4:
                values = values.transpose(transposition("NCHW", params["layout"]))
            arrays.append(None if self._spec.inputs[position].optional and random.random() < 0.3 else values)
        return arrays

    def _floats(self, recipe: Recipe, position: int, params: Params) -> Array:
        shape, name, random, dtype = recipe.shapes[position], recipe.values, self._random, self._dtypes[position]
        normal, size, form = random.standard_normal(shape), math.prod(shape), float_format(dtype)
        if name == "exact":
            return random.choice([-2.0, -1, 1, 2, 3], shape)
        if name == "positive":
            return np.abs(normal) + 0.5
        if name == "scaled":
            return numbers.scaled(random, size, dtype).reshape(shape).astype(np.float64)
        if name == "large":
            # Products and squares of these overflow a half type, but not its accumulator.
            return normal * 300
        if name == "tiny":
            return normal * (form.tiny if position != 1 else 1)
        if name in ("sprinkled", "spike") and size and (position == 0 or random.random() < 0.2):
            odd = random.choice([np.nan, np.inf, -np.inf, 0], 2) if name == "sprinkled" else [3e4, -1e3]
            normal.flat[random.integers(0, size, 2)] = odd
        return normal

    def _quantized(self, recipe: Recipe, position: int, params: Params) -> Array:
        """Spread about the zero points so that most results do not saturate."""
        shape, spec, random = recipe.shapes[position], self._spec, self._random
        of_x, of_weight, of_out = spec.quantization.values()
        step = params[of_out.scale] / params[of_x.scale] / params[of_weight.scale]
        if position == 2:
            return np.clip(random.standard_normal(shape) * 30 * step, -1e9, 1e9)
        low, high = integer_range(self._dtypes[position])
        if recipe.values in ("large", "scaled"):
            # The ends of the range, where pairs of products overflow 16 bits.
            return random.choice([low, high], shape) if recipe.values == "large" else random.uniform(low, high, shape)
        spread = min(max(math.sqrt(50 * step / math.sqrt(math.prod(recipe.shapes[1][1:]))), 1), 70)
        return random.standard_normal(shape) * spread + params[(of_x, of_weight)[position].zero_point]

    def _pixels(self, recipe: Recipe, position: int, params: Params) -> Array:
        shape, random = recipe.shapes[position], self._random
        low, high = integer_range(self._dtypes[position])
        if recipe.values in ("large", "scaled"):
            return (
                random.choice([low, high, high], shape)
                if recipe.values == "large"
                else random.uniform(low, high, shape)
            )
        if position == 0:
            return random.uniform(0, 8 if recipe.values in ("exact", "tiny") else 255, shape)
        return _coefficients(random, shape, params.get("scale", 1), signed=recipe.values != "positive")


def _coefficients(random: numbers.Random, shape: Shape, scale: int, *, signed: bool) -> Array:
    """They add up to about the scale, as a real filter's do."""
    values = np.rint(random.standard_normal(shape, FLOAT32) * max(scale / math.prod(shape), 0.7))
    values = values if signed else np.abs(values)
    values[tuple(random.integers(0, shape))] += signed * (scale - values.sum())
    return values
