"""Says which values a failure needs. It finds the value that is to blame, and tries others in its place."""

import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from conformance.cases import numbers
from conformance.cases.case import Case, Operand
from conformance.cases.steering import admitted_ends, in_admitted_shapes
from conformance.judge.kinds import kinds_of
from conformance.judge.terms import KINDS
from conformance.judge.verdict import Fault
from conformance.shrink import edits
from conformance.shrink.laboratory import Laboratory
from conformance.spec import dtypes
from conformance.spec.contract import ValueRule
from conformance.spec.dtypes import Array, bits_of, float_format, integer_range, is_inexact

_KINDS = {
    "nan": "on NaN",
    "infinite": "on infinities",
    "subnormal": "on subnormals",
    "zero": "on zeros",
    "extreme": "on the ends of the integer range",
}
_ORDINARY = (1, 3)
_MOST_SUSPECTS = 4
_AT_ONCE, _ONE_BY_ONE = 512, 3
"""How many values each round tries, where one call can hold them all and where it cannot."""
_GRID = 16
_DIGITS, _DIGITS_IF_RAGGED = 4, 1
_FINEST_BITS = 24


class _UntestedError(Exception):
    """A value could not be tried, so nothing can be claimed."""


class _Band(NamedTuple):
    """The magnitudes that passed next to the failing ones of one sign. None where the failures go to the end."""

    below: float | None
    above: float | None
    ragged: bool
    """Whether right and wrong values alternate at an edge."""


def value_cause(laboratory: Laboratory, case: Case, fault: Fault) -> str | None:
    """None if ordinary values fail too, and empty if they do not but nothing simple can be said."""
    ordinary = laboratory.admitted(edits.with_ordinary_values(case, laboratory.spec))
    if (
        not ordinary
        or not case.size
        or case.earlier
        or case.stretch
        or not laboratory.has_time()
        or laboratory.faults(ordinary)
    ):
        return None
    for position, where in _suspects(laboratory, case):
        scan = _Scan(laboratory, case, fault, position, where)
        with suppress(_UntestedError):
            if not scan.fails(np.array(_ORDINARY, scan.value.dtype)).all():
                return scan.cause()
    return "" if fault.kind != "ordinary" else None


def _suspects(laboratory: Laboratory, case: Case) -> Iterator[tuple[int, Array]]:
    """Each is an operand, and where one value lies in it. The rarest kinds come first, and then the furthest from 1."""
    found = []
    for position, (declared, operand) in enumerate(zip(laboratory.spec.inputs, case.operands, strict=False)):
        if not (operand.absent or declared.indexes or operand.drawn.dtype == dtypes.BOOL):
            raw = np.ascontiguousarray(operand.values).view(f"V{operand.drawn.itemsize}").reshape(operand.drawn.shape)
            values = numbers.unique(operand.values.ravel())
            for value, kind in zip(values, kinds_of(values), strict=True) if len(values) <= _MOST_SUSPECTS else ():
                oddness = np.nan_to_num(abs(np.log(np.float64(abs(complex(value).real)))))
                where = raw == np.array([value]).view(raw.dtype)[0]
                found += [((-kind, -oddness), position, where)] * bool(value != 1)
    return ((position, where) for _, position, where in sorted(found, key=lambda x: x[0])[:_MOST_SUSPECTS])


class _Scan:
    """Puts other values in the place of one. Magnitudes are counted in steps from zero, which is what bits count."""

    def __init__(self, laboratory: Laboratory, case: Case, fault: Fault, position: int, where: Array) -> None:
        self._laboratory, self._case, self._fault, self._position, self._where = (
            laboratory,
            case,
            fault,
            position,
            where,
        )
        self.value = case.operands[position].values[where][:1]
        self._dtype, self._kind = self.value.dtype, KINDS[kinds_of(self.value)[0]]
        self._is_lone = laboratory.spec.elementwise and all(
            len(numbers.unique(x.values.ravel())) == 1 for x in case.operands
        )
        self._at_once = self._is_lone and fault.row is not None and not fault.is_costly
        if self._at_once:
            # The fault may lie in a path that only a short call takes.
            wrong = self._wrong_at_once(self.value.repeat(_AT_ONCE))
            self._at_once = wrong is not None and bool(wrong.all())

    def _with(self, value: Array) -> Case:
        values = np.where(self._where, value, self._case.operands[self._position].values)
        return self._case.with_values(self._position, values)

    def _wrong_at_once(self, values: Array) -> Array | None:
        columns = [
            values if i == self._position else np.full(len(values), x.values.flat[0])
            for i, x in enumerate(self._case.operands)
        ]
        flat, wrong = Case(tuple(map(Operand, columns)), self._case.params), np.zeros(len(values), bool)
        case = self._laboratory.admitted(next(in_admitted_shapes(flat, self._laboratory.support.contract)))
        if (
            not case
            or case.size < len(values)
            or (positions := self._laboratory.wrong_elements(case, self._fault)) is None
        ):
            return None
        wrong[positions % len(values)] = True
        return wrong

    def fails(self, values: Array) -> Array:
        if not self._laboratory.has_time():
            raise _UntestedError
        if self._at_once and (wrong := self._wrong_at_once(values)) is not None:
            return wrong
        verdicts = [self._laboratory.fails(self._with(value), self._fault) for value in values[:, np.newaxis]]
        if None in verdicts:
            raise _UntestedError
        return np.array(verdicts, bool)

    def _values(self, steps: list[int], sign: int) -> Array:
        if not is_inexact(self._dtype):
            return np.array([sign * step for step in steps], self._dtype)
        magnitudes = np.array(steps, bits_of(self.value).dtype).view(self._dtype)
        return magnitudes if sign > 0 else -magnitudes

    def _step(self, magnitude: float) -> int:
        return int(bits_of(np.array([magnitude], self._dtype))[0]) if is_inexact(self._dtype) else int(magnitude)

    def _limits(self, sign: int) -> tuple[int, int]:
        """The first and the last step of this sign that is finite, not zero, and within the kernel's contract."""
        declared = self._laboratory.support.contract.values or ValueRule()
        low, high = sorted(
            sign * end for end in admitted_ends(ValueRule(finite=True, range=declared.range), self._dtype)
        )
        return max(self._step(abs(max(low, 0))), 1), self._step(abs(max(high, 0)))

    def _edge(self, start: int, limit: int, sign: int) -> tuple[float | None, bool]:
        """The right magnitude next to the last wrong one from `start` towards `limit`, and whether that is ragged."""
        count, direction, ragged = _AT_ONCE if self._at_once else _ONE_BY_ONE, 1 if limit > start else -1, False
        finest = 2 ** max(float_format(self._dtype).precision - _FINEST_BITS, 0) if is_inexact(self._dtype) else 1
        edge, reach = start, abs(limit - start)
        while reach := min(reach, abs(limit - edge)):
            steps = list(dict.fromkeys(edge + direction * -(-reach * turn // count) for turn in range(1, count + 1)))
            wrong = self.fails(self._values(steps, sign))
            if wrong.any():
                last = int(np.flatnonzero(wrong)[-1])
                edge, ragged = steps[last], not wrong[max(last - _GRID, 0) : last].all()
            if edge != limit and reach <= count * finest and not wrong[-1]:
                nearest_right = steps[int(np.flatnonzero(wrong)[-1]) + 1 if wrong.any() else 0]
                return abs(self._values([nearest_right], sign).astype(object)[0]), ragged
            # The next round overlaps this one's last steps, where rare failures would lie.
            reach = reach if wrong[-1] else -(-reach // (count if count == _ONE_BY_ONE else _GRID))
        return None, False

    def _band(self, sign: int) -> _Band | None:
        first, last = self._limits(sign)
        if first > last:
            return None
        count = _AT_ONCE * 4 if self._at_once else _GRID
        if is_inexact(self._dtype):
            grid = [first + (last - first) * turn // count for turn in range(count + 1)]
            grid += [self._step(magnitude) for magnitude in (0.01, 0.5, 2, 10, 100)]
        else:
            grid = [last, *(round(last ** (turn / count)) for turn in range(count))]
        magnitude = abs(self.value.astype(object)[0])
        grid += [self._step(magnitude)] if math.isfinite(magnitude) else []
        grid = sorted({step for step in grid if first <= step <= last})
        if not (
            wrong := [step for step, fails in zip(grid, self.fails(self._values(grid, sign)), strict=True) if fails]
        ):
            return None
        inner, outer = (
            max([first, *(x for x in grid if x < wrong[0])]),
            min([last, *(x for x in grid if x > wrong[-1])]),
        )
        if self._at_once:
            inner, outer = first, last
        (below, ragged_below), (above, ragged_above) = (
            self._edge(wrong[0], inner, sign),
            self._edge(wrong[-1], outer, sign),
        )
        return _Band(below, above, ragged_below or ragged_above)

    def cause(self) -> str:
        if self._fault.is_costly or dtypes.KINDS[self._dtype] == "complex":
            return (
                _KINDS.get(self._kind, "") if self._kind in ("nan", "infinite", "zero") or self._fault.is_costly else ""
            )
        bands = {sign: band for sign in (1, -1) if (band := self._band(sign))}
        if not bands:
            return _KINDS.get(self._kind, "")
        below, above = ([getattr(band, side) for band in bands.values()] for side in ("below", "above"))
        band = _Band(
            None if None in below else min(below),
            None if None in above else max(above),
            any(x.ragged for x in bands.values()),
        )
        if is_inexact(self._dtype) and band.above is not None and band.above <= float_format(self._dtype).tiny:
            return _KINDS["subnormal"]
        if not is_inexact(self._dtype) and band.below is not None and band.below >= integer_range(self._dtype)[1] - 1:
            return _KINDS["extreme"]
        # An error that is barely past its bound comes and goes, so its rarest failures may lie anywhere.
        if (
            self._fault.marginal
            or self._kind in ("nan", "zero")
            or (self._kind == "infinite" and band.above is not None)
        ):
            return ""
        words = _words(band, set(bands), is_inexact(self._dtype))
        if len(self._case.operands) == 1 and self._is_lone:
            return words
        name = self._laboratory.spec.inputs[self._position].name
        subject = name if self._where.all() else f"an element of {name}"
        return words and f"with {subject} {words.removeprefix('on ').removesuffix(' values')} (the rest as shown)"


def _words(band: _Band, signs: set[int], is_float: bool) -> str:
    """Each end is rounded outwards, so that the claim stays true."""

    def written(magnitude: float, rounding: str, sign: int) -> str:
        if not is_float:
            return f"{sign * magnitude:,}"
        digits = _DIGITS_IF_RAGGED if band.ragged else _DIGITS
        return f"{sign * float(Context(digits, rounding).create_decimal(float(magnitude))):.{_DIGITS}g}"

    sign = -1 if signs == {-1} else 1
    inner = band.below is not None and written(band.below, ROUND_FLOOR, sign)
    outer = band.above is not None and written(band.above, ROUND_CEILING, sign)
    if len(signs) > 1:
        words = (
            f"between {inner} and {outer}"
            if inner and outer
            else f"above {inner}"
            if inner
            else outer and f"below {outer}"
        )
        return f"{words} in magnitude" if words else ""
    if outer:
        return "between {} and {}".format(*(inner or "0", outer)[::sign])
    if inner:
        return f"{'above' if sign > 0 else 'below'} {inner}"
    return "on negative values" if sign < 0 else ""
