"""The oracle of image filters, in int64, which holds every sum."""

from collections.abc import Sequence

import numpy as np

from conformance.oracle.expected import Expected, Oracle, exact_rows
from conformance.oracle.named import named_function
from conformance.spec.dtypes import Array, integer_range
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature


class FilterOracle(Oracle):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        named_function(rules, ["correlate"])

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        (image, matrix), params, dtype = inputs, signature.params, signature.result_dtype
        (height, width), (top, left) = image.shape, (side // 2 for side in matrix.shape)
        down, across = np.arange(-top, height + top)[:, None], np.arange(-left, width + left)
        extended = image[down.clip(0, height - 1), across.clip(0, width - 1)].astype(np.int64)
        outside = (down < 0) | (down >= height) | (across < 0) | (across >= width)
        if params["border"] == "constant":
            extended[outside] = params["border_value"]
        total = np.zeros(image.shape, np.int64)
        for (i, j), coefficient in np.ndenumerate(matrix):
            total += extended[i : i + height, j : j + width] * int(coefficient)
        quotient = np.sign(total) * (np.abs(total) // params.get("scale", 1))
        rows = exact_rows(np.clip(quotient, *integer_range(dtype)).astype(dtype).ravel())
        if params["border"] == "undefined":
            rows["limit"][(outside[:height, :width] | outside[2 * top :, 2 * left :]).ravel()] = np.inf
        return [Expected(rows)]
