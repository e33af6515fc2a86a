"""Remembers the rows of inputs that have been met, since cases repeat values and MPFR is slow."""

from collections.abc import Callable, Sequence

import numpy as np

from conformance.oracle.expected import parts_of
from conformance.spec.dtypes import Array, bits_of

Compute = Callable[[list[Array]], list[Array]]
_SLOT_BITS = 17
_SAMPLE = 16384


class Memo:
    """A hash table on the inputs' bit patterns, with two slots for each. A lost entry is only computed again."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._slots = np.zeros((2, 1 << _SLOT_BITS), np.int32)
        self._words: list[Array] = []
        self._rows: list[Array] = []

    def look_up(self, arrays: list[Array]) -> tuple[list[Array], Array | None]:
        """Rows for each output, and each element's place among them if they are not one to one."""
        size = len(arrays[0])
        if not size or (size > _SAMPLE and _mostly_distinct(_words_of(arrays))):
            return self._compute(arrays), None
        places = self.remember(arrays)
        if size > len(self._words[0]):
            return self._rows, places
        return [rows.take(places) for rows in self._rows], None

    def remember(self, arrays: list[Array]) -> Array:
        """Each element's place among the rows."""
        words, size = _words_of(arrays), len(arrays[0])
        hashes, places, missing = _hashed(words), np.zeros(size, np.intp), np.arange(size)
        if self._rows:
            places = self._slots[0].take(_slot(hashes, 0)).astype(np.intp)
            missing = _differing(self._words, places, words)
        if self._rows and len(missing):
            places[missing] = self._slots[1].take(_slot(hashes[missing], 1))
            missing = missing[_differing(self._words, places[missing], [word[missing] for word in words])]
        if len(missing):
            places[missing] = self._add([a[missing] for a in arrays], [w[missing] for w in words], hashes[missing])
        return places

    def _add(self, arrays: list[Array], words: list[Array], hashes: Array) -> Array:
        twins = np.empty(1 << _SLOT_BITS, np.intp)
        positions = np.arange(len(hashes))
        twins[_slot(hashes, 0)] = positions
        twin = twins.take(_slot(hashes, 0))
        if len(clashed := _differing(words, twin, words)):
            _, first, inverse = np.unique(hashes[clashed], return_index=True, return_inverse=True)
            twin[clashed] = clashed[first][inverse]
            unequal = _differing(words, twin, words)
            twin[unequal] = unequal
        kept = np.flatnonzero(twin == positions)
        numbers = np.arange(len(kept)) + (len(self._words[0]) if self._rows else 0)
        rows, new_words = self._compute([array[kept] for array in arrays]), [word[kept] for word in words]
        self._words = (
            [np.concatenate(pair) for pair in zip(self._words, new_words, strict=True)] if self._rows else new_words
        )
        self._rows = [joined(pair) for pair in zip(self._rows, rows, strict=True)] if self._rows else rows
        for table in range(2):
            # The first table keeps its oldest entries and the second its newest.
            slots = _slot(hashes[kept], table)
            free = self._slots[table][slots] == 0 if table == 0 else self._slots[0][_slot(hashes[kept], 0)] != numbers
            self._slots[table][slots[free]] = numbers[free]
        positions[kept] = numbers
        return positions.take(twin)


def _words_of(arrays: list[Array]) -> list[Array]:
    return [column for array in arrays for column in bits_of(parts_of(array)).T]


def _mostly_distinct(words: Sequence[Array]) -> bool:
    sample = np.sort(_hashed([word[:_SAMPLE] for word in words]))
    return int(np.count_nonzero(sample[1:] == sample[:-1])) < _SAMPLE // 10


def _hashed(words: Sequence[Array]) -> Array:
    hashes = np.zeros(len(words[0]), np.uint64)
    for word in words:
        hashes ^= word
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _slot(hashes: Array, table: int) -> Array:
    shifted = hashes << np.uint64(_SLOT_BITS) if table else hashes
    return (shifted >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _differing(stored: Sequence[Array], places: Array, words: Sequence[Array]) -> Array:
    differs = stored[0].take(places) != words[0]
    for kept, word in zip(stored[1:], words[1:], strict=True):
        differs |= kept.take(places) != word
    return np.flatnonzero(differs)


def joined(pieces: Sequence[Array]) -> Array:
    # As plain bytes: NumPy copies records field by field.
    raw = [piece.view(f"V{piece.itemsize}") for piece in pieces]
    return pieces[0] if len(pieces) == 1 else np.concatenate(raw).view(pieces[0].dtype)
