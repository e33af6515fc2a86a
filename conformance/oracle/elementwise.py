"""The oracle of elementwise ops: the spec's formula, then its edge cases."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from conformance.oracle.evaluate import constant, evaluate
from conformance.oracle.expected import NO_EDGE, Expected, Oracle, parts_of, ulp_of
from conformance.oracle.vocabulary import expand
from conformance.spec.dtypes import BOOL, Array, DType, bits_of, is_inexact, real_dtype
from conformance.spec.families import Params
from conformance.spec.fields import expand as expand_dtypes
from conformance.spec.fields import pick
from conformance.spec.formula import Node
from conformance.spec.model import EdgeCase
from conformance.spec.overrides import Rules
from conformance.spec.signature import Signature

_REMEMBERED = 20_000
"""Rows are kept for later calls if a call has at most this many distinct inputs."""
_CHUNK = 1 << 15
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
        distinct, index = _distinct(flat)
        if exact or len(distinct[0]) > _REMEMBERED:
            outputs = table.compute(distinct, exact)
        else:
            outputs = table.recall(distinct)

        def confirm(output: int, positions: Array) -> Array:
            return table.compute([array[positions] for array in flat], True)[output]

        return [Expected(rows, index, partial(confirm, output)) for output, rows in enumerate(outputs)]


def _words(arrays: Sequence[Array]) -> list[Array]:
    return [column for array in arrays for column in bits_of(parts_of(array)).T]


def _distinct(arrays: list[Array]) -> tuple[list[Array], Array | None]:
    """The inputs without most repeats, and each element's place among them. Hashing is faster than a sort."""
    size = len(arrays[0])
    if size < 256:
        return arrays, None
    words, mixed = _words(arrays), np.zeros(size, np.uint64)
    for word in words:
        mixed ^= word
        mixed ^= mixed >> np.uint64(29)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    bits, positions = min(size.bit_length() + 1, 18), np.arange(size)
    slots = (mixed >> np.uint64(64 - bits)).view(np.int64)
    holders = np.empty(1 << bits, np.intp)
    holders[slots] = positions
    twin = holders[slots]
    collided = np.flatnonzero(np.logical_or.reduce([word[twin] != word for word in words]))
    if len(collided) > size // 2:
        return arrays, None
    if len(collided):
        _, first, inverse = np.unique(mixed[collided], return_index=True, return_inverse=True)
        candidate = collided[first][inverse]
        same = np.logical_and.reduce([word[candidate] == word[collided] for word in words])
        twin[collided] = np.where(same, candidate, collided)
    kept = np.flatnonzero(twin == positions)
    positions[kept] = np.arange(len(kept))
    return [array[kept] for array in arrays], positions[twin]


class _Table:
    """The rows of one op in one dtype, with one choice of parameters."""

    def __init__(self, rules: Rules, params: Params, dtype: DType) -> None:
        self._rules, self._params, self._dtype = rules, params, dtype
        self._names = tuple(operand.name for operand in rules.spec.inputs)
        self._formulas: dict[str, Node] = {}
        self._edges = [
            (index, edge)
            for index, edge in enumerate(rules.spec.edge_cases)
            if edge_applies(rules, edge, params)
        ]
        self._places: dict[bytes, int] = {}
        self._kept: list[Array] = []

    def recall(self, arrays: list[Array]) -> list[Array]:
        packed = np.hstack([parts_of(array).view(np.uint8) for array in arrays])
        keys = packed.view(f"V{packed.shape[1]}").ravel().tolist()
        fresh = {key: position for position, key in enumerate(keys) if key not in self._places}
        if fresh or not self._kept:
            positions = np.fromiter(fresh.values(), np.intp, len(fresh))
            rows = self.compute([array[positions] for array in arrays], False)
            self._places.update(
                zip(fresh, range(len(self._places), len(self._places) + len(fresh)), strict=True)
            )
            self._kept = [_join(pair) for pair in zip(self._kept, rows, strict=True)] if self._kept else rows
        places = np.fromiter(map(self._places.__getitem__, keys), np.intp, len(keys))
        return [rows.take(places) for rows in self._kept]

    def compute(self, arrays: list[Array], exact: bool) -> list[Array]:
        starts = range(0, max(len(arrays[0]), 1), _CHUNK)
        chunks = [self._chunk([array[start : start + _CHUNK] for array in arrays], exact) for start in starts]
        return [_join(pieces) for pieces in zip(*chunks, strict=True)]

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
            scale = self._evaluate(text, inputs, part, exact)["wanted"].astype(np.float64)
            unit = np.where(np.isfinite(scale), np.maximum(ulp_of(scale, part), rows["unit"]), rows["unit"])
            rows["residual"] *= (rows["unit"] / unit)[:, None]
            rows["pinned"] &= ~((parts_of(rows["wanted"]) == 0) & (unit > rows["unit"])[:, None])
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


def _join(pieces: Sequence[Array]) -> Array:
    # As plain bytes: NumPy copies records field by field.
    raw = [piece.view(f"V{piece.itemsize}") for piece in pieces]
    return pieces[0] if len(pieces) == 1 else np.concatenate(raw).view(pieces[0].dtype)
