"""The oracle of elementwise ops: the spec's formula, then its edge cases."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from conformance.oracle.evaluate import constant, evaluate
from conformance.oracle.expected import NO_EDGE, Expected, Oracle, parts_of, ulp_of
from conformance.oracle.memo import Memo, joined
from conformance.oracle.vocabulary import expand
from conformance.spec.dtypes import BOOL, Array, DType, bits_of, float_format, is_inexact, real_dtype
from conformance.spec.families import Params
from conformance.spec.fields import expand as expand_dtypes
from conformance.spec.fields import pick
from conformance.spec.formula import Node
from conformance.spec.model import EdgeCase
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature

_CHUNK = 1 << 14
_SIGN_PARTS = {"real": [0], "imag": [-1], "both": [0, -1]}


class ElementwiseOracle(Oracle):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._tables: dict[str, _Table] = {}

    def expect(self, inputs: Sequence[Array], signature: Signature, *, exact: bool = False) -> list[Expected]:
        key = repr(signature.params)
        if key not in self._tables:
            self._tables[key] = _Table(self.rules, signature.params, signature.result_dtype)
        table = self._tables[key]
        flat = [np.broadcast_to(array, signature.shape).ravel() for array in inputs]
        outputs, index = (table.compute(flat, True), None) if exact else table.memo.look_up(flat)

        def confirm(output: int, positions: Array) -> Array:
            return table.compute([array[positions] for array in flat], True)[output]

        return [Expected(rows, index, partial(confirm, output)) for output, rows in enumerate(outputs)]


class _Table:
    """The rows of one op in one dtype, with one choice of parameters."""

    def __init__(self, rules: Rules, params: Params, dtype: DType) -> None:
        self._rules, self._params, self._dtype = rules, params, dtype
        self._names = tuple(operand.name for operand in rules.spec.inputs)
        self._formulas: dict[str, Node] = {}
        self._edges = [
            (index, edge) for index, edge in enumerate(rules.spec.edge_cases) if edge_applies(rules, edge, params)
        ]
        self.memo = Memo(lambda arrays: self.compute(arrays, False))

    def compute(self, arrays: list[Array], exact: bool) -> list[Array]:
        starts = range(0, max(len(arrays[0]), 1), _CHUNK)
        chunks = [self._chunk([array[start : start + _CHUNK] for array in arrays], exact) for start in starts]
        return [joined(pieces) for pieces in zip(*chunks, strict=True)]

    def _evaluate(self, text: str, inputs: Mapping[str, Array], dtype: DType, exact: bool) -> Array:
        if text not in self._formulas:
            self._formulas[text] = expand(text, self._rules.dtype, self._names, self._params)
        return evaluate(self._formulas[text], inputs, dtype, exact=exact)

    def _chunk(self, arrays: list[Array], exact: bool) -> list[Array]:
        spec, inputs = self._rules.spec, dict(zip(self._names, arrays, strict=True))
        matches = [(index, edge, self._matching(edge, inputs)) for index, edge in self._edges]
        matches.sort(key=lambda match: not match[1].at)
        outputs = []
        for name, text in zip(spec.outputs, pick(spec.reference, self._rules.dtype) or (), strict=True):
            rows = self._evaluate(text, inputs, self._dtype, exact)
            if is_inexact(self._dtype):
                rows["limit"] = np.maximum(rows["limit"], self._rules.bound)
                self._scale_error(rows, inputs, exact)
            for index, edge, matched in matches:
                if name in (edge.outputs or spec.outputs) and matched.any():
                    positions = np.flatnonzero(matched & (rows["edge"] == NO_EDGE))
                    picked = {own: array[positions] for own, array in inputs.items()}
                    output = (edge.outputs or spec.outputs).index(name)
                    rows[positions] = self._apply(edge, output, rows[positions], picked)
                    rows["edge"][positions] = index
            outputs.append(rows)
        return outputs

    def _scale_error(self, rows: Array, inputs: Mapping[str, Array], exact: bool) -> None:
        if text := pick(self._rules.spec.error_scale, self._rules.dtype):
            part = real_dtype(self._dtype)
            scaled = self._evaluate(text, inputs, part, exact)
            scale = scaled["wanted"].astype(np.float64)
            # A scale past the largest float still has a size: the residual says how far past it is.
            beyond = np.where(np.isinf(scale), np.abs(scaled["residual"][:, 0]), 0) * float_format(part).roundoff
            unit = np.fmin(ulp_of(scale, part) * np.exp2(np.floor(np.log2(1 + beyond))), float_format(part).max)
            usable = np.isfinite(scale) | ~scaled["pinned"][:, 0]
            unit = np.where(usable, np.maximum(unit, rows["unit"]), rows["unit"])
            rows["residual"] *= (rows["unit"] / unit)[:, None]
            # A zero that terms cancel to is neither exact nor of a known sign.
            cancelled = (parts_of(rows["wanted"]) == 0) & (scale != 0)[:, None]
            rows["pinned"] &= ~cancelled
            rows["signed"] &= ~cancelled
            rows["unit"] = unit

    def _matching(self, edge: EdgeCase, inputs: Mapping[str, Array]) -> Array:
        if edge.when:
            return self._evaluate(edge.when, inputs, BOOL, False)["wanted"]
        matched = np.ones(len(next(iter(inputs.values()))), bool)
        for text, array in zip(edge.at, inputs.values(), strict=True):
            if (value := constant(text, array.dtype)) is None:
                return ~np.ones_like(matched)
            for part, wanted in zip(parts_of(array).T, parts_of(np.array([value]))[0], strict=True):
                matched &= part != part if wanted != wanted else bits_of(part) == bits_of(np.array(wanted))
        return matched

    def _apply(self, edge: EdgeCase, output: int, rows: Array, inputs: Mapping[str, Array]) -> Array:
        if edge.undefined:
            rows["limit"] = np.inf
        elif edge.any_sign:
            rows["signed"][:, _SIGN_PARTS[edge.any_sign]] = False
        elif edge.bound:
            rows["limit"] = np.where(np.isinf(rows["limit"]), np.inf, self._rules.adjust(edge.bound))
        else:
            first, *rest = edge.one_of or (edge.gives,)
            rows = self._evaluate(first[output], inputs, self._dtype, False)
            for slot, choice in enumerate(rest):
                rows["others"][:, slot] = self._evaluate(choice[output], inputs, self._dtype, False)["wanted"]
        return rows


def edge_applies(rules: Rules, edge: EdgeCase, params: Params) -> bool:
    wanted = {name: rules.spec.parameters[name].read(name, value) for name, value in edge.params.items()}
    return rules.dtype in expand_dtypes(edge.dtypes) and all(params[name] == wanted[name] for name in wanted)
