"""A range of magnitudes on which a kernel is wrong, and the words for it."""

from collections.abc import Collection, Set
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

_DIGITS, _DIGITS_IF_RAGGED = 4, 1


class Band(NamedTuple):
    """The magnitudes that passed on either side of those that failed. None where the failures go on to the end."""

    below: float | None
    above: float | None
    ragged: bool
    """Whether right and wrong values alternate at an edge."""

    @classmethod
    def around(cls, bands: Collection["Band"]) -> "Band":
        belows, aboves = (
            [x.below for x in bands if x.below is not None],
            [x.above for x in bands if x.above is not None],
        )
        below = min(belows) if len(belows) == len(bands) else None
        return cls(below, max(aboves) if len(aboves) == len(bands) else None, any(band.ragged for band in bands))

    def _written(self, magnitude: float | None, rounding: str, sign: int) -> str:
        if magnitude is None or isinstance(magnitude, int):
            return "" if magnitude is None else f"{sign * magnitude:,}"
        rounded = Context(_DIGITS_IF_RAGGED if self.ragged else _DIGITS, rounding).create_decimal(float(magnitude))
        return f"{sign * float(rounded):.{_DIGITS}g}"

    def words(self, signs: Set[int]) -> str:
        """Each end is rounded outwards, so that the claim stays true. Empty if every value may fail."""
        sign = -1 if signs == {-1} else 1
        inner, outer = self._written(self.below, ROUND_FLOOR, sign), self._written(self.above, ROUND_CEILING, sign)
        if len(signs) > 1 and not (inner and outer):
            return f"above {inner} in magnitude" if inner else outer and f"below {outer} in magnitude"
        if outer:
            return "between {} and {}".format(*(inner or "0", outer)[::sign]) + " in magnitude" * (len(signs) > 1)
        if inner:
            return f"{'above' if sign > 0 else 'below'} {inner}"
        return "below 0" if sign < 0 else ""
