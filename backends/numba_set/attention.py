"""Runs attention in one pass over the keys, for a tile of the queries that share them.

The queries are packed once, with each in a lane. Scores and results are then products, in the contraction's loop, whose
left factors are the keys and the values as they lie. Only one block of scores exists at a time.
"""

from functools import partial
from typing import Any

import numpy as np

from backends.calls import Call, Run
from backends.expressions.products import conversion, mask_conversion, score_fields, score_scalars
from backends.expressions.values import working_dtype
from backends.numba_set import panels, threads
from backends.numba_set.attention_loops import (
    END_KEYS,
    FINISH,
    FIRST_KEYS,
    MOST_LANES,
    START,
    STATE_BYTES,
    WEIGH,
    softmax_loop,
)
from backends.numba_set.compiler import driver, helper
from backends.numba_set.contraction_loops import TILES, product_loop, tile_shape
from backends.numba_set.emitting import scalar_words
from backends.numba_set.memory import address_of, call, data_of, keep_alive, peek, poke
from backends.numba_set.panels import CACHE_LINE, CONVERT, COPY, SIZE, STAGED_SIZE, STRIDES, even_part
from backends.products import plan_attention
from conformance.spec.dtypes import INT64, Array

_KEY_BLOCK = 96
"""A whole number of the product's tiles, whichever their height."""
_WIDEST_PART = 1 << 10
"""Of q and k, or of v. Wider ones are taken in parts, which bounds the scratch memory."""
_PRODUCTS_PER_ELEMENT = 32
"""As much work as one element of an elementwise op."""

# A plan is these numbers, a record for each operand, and the scalars. Scratch memory starts with the softmax's state.
(
    _PRODUCT, _SOFTMAX, _KV_HEADS, _GROUP, _QUERIES, _KEYS, _WIDTH, _VALUE_WIDTH, _BOTTOM_RIGHT, _BEFORE, _AFTER,
    _TILE_HEADS, _TILE_QUERIES, _LANES, _WIDTH_PART, _VALUE_PART, _HAS_MASK, _HAS_LENGTHS, _Q_AT, _MASK_AT, _RAW_AT,
    _MIXED_AT, _SCORES_AT, _STAGED_AT, _SCRATCH, _RECORDS,
) = range(26)  # fmt: skip
_BATCH, _HEAD, _ROW, _COLUMN, _RECORD = range(STRIDES, STRIDES + 5)
_Q, _K, _V, _MASK, _LENGTHS, _OUT, _SCALARS = range(_RECORDS, _RECORDS + 7 * _RECORD, _RECORD)


@helper
def _start_of(plan: Any, operand: int, array: int, batch: int, head: int, row: int) -> int:
    return data_of(array) + batch * plan[operand + _BATCH] + head * plan[operand + _HEAD] + row * plan[operand + _ROW]


@helper
def _pack(plan: Any, operand: int, source: int, tile: Any, columns: int, scratch: int, target: int) -> None:
    """Each column of q or of the mask becomes a row, with a lane for each of the tile's heads and queries."""
    (heads, queries), size = tile, plan[operand + SIZE]
    packed = scratch + plan[_RAW_AT] if plan[operand + CONVERT] else target
    for head in range(heads):
        lanes = (packed + head * queries * size, plan[_LANES] * size, size)
        start = source + head * plan[operand + _HEAD]
        panels.copy(
            plan[operand + COPY], columns, queries, lanes, (start, plan[operand + _COLUMN], plan[operand + _ROW])
        )
    if plan[operand + CONVERT]:
        panels.convert(plan, operand, columns * plan[_LANES], packed, target)


@helper
def _unpack(plan: Any, out: int, tile: Any, columns: int, scratch: int) -> None:
    (heads, queries), size, results = tile, plan[_OUT + SIZE], scratch + plan[_MIXED_AT]
    if plan[_OUT + CONVERT]:
        panels.convert(plan, np.int64(_OUT), columns * plan[_LANES], results, scratch + plan[_RAW_AT])
        results = scratch + plan[_RAW_AT]
    for head in range(heads):
        target = (out + head * plan[_OUT + _HEAD], plan[_OUT + _ROW], plan[_OUT + _COLUMN])
        lanes = (results + head * queries * size, size, plan[_LANES] * size)
        panels.copy(plan[_OUT + COPY], queries, columns, target, lanes)


@helper
def _readable(plan: Any, operand: int, source: int, keys: int, columns: int, scratch: int) -> tuple[int, int, int]:
    """A block of k or v in the working dtype, as an address and two strides."""
    block, size = (source, plan[operand + _ROW], plan[operand + _COLUMN]), plan[operand + STAGED_SIZE]
    if not plan[operand + CONVERT]:
        return block
    panels.stage(plan, operand, block, keys, columns, scratch + plan[_STAGED_AT], columns, scratch + plan[_RAW_AT])
    return scratch + plan[_STAGED_AT], columns * size, size


@helper
def _length(plan: Any, lengths: int, batch: int, scratch: int) -> int:
    if not plan[_HAS_LENGTHS]:
        return plan[_KEYS]
    source, target = (data_of(lengths) + batch * plan[_LENGTHS + _BATCH], 0, 0), scratch + plan[_STAGED_AT]
    panels.stage(
        plan, np.int64(_LENGTHS), source, np.int64(1), np.int64(1), target, np.int64(1), scratch + plan[_RAW_AT]
    )
    return min(max(peek(target), 0), plan[_KEYS])


@helper
def _note_reach(plan: Any, state: int, tile: Any, position: int, length: int) -> tuple[int, int]:
    """Writes down which keys each lane sees, and gives the range that any does. No block reaches past the length."""
    queries = tile[1]
    for lane in range(plan[_LANES]):
        poke(state + FIRST_KEYS + 8 * lane, position + lane % queries - plan[_BEFORE])
        poke(state + END_KEYS + 8 * lane, position + lane % queries + plan[_AFTER] + 1)
    return max(position - plan[_BEFORE], 0), min(position + queries + plan[_AFTER], length)


def _run_tiles(plan: Any, first: int, last: int, q: int, k: int, v: int, mask: int, lengths: int, out: int) -> None:
    """The operands are ids."""
    memory = np.empty(plan[_SCRATCH] + CACHE_LINE, np.uint8)
    scratch, size = (address_of(memory, 0) + CACHE_LINE - 1) & -CACHE_LINE, plan[_Q + STAGED_SIZE]
    # Spare lanes are computed too, which is slow on some processors if they hold subnormals.
    panels.clear(scratch, plan[_MIXED_AT])
    packed, scores, mixed = scratch + plan[_Q_AT], scratch + plan[_SCORES_AT], scratch + plan[_MIXED_AT]
    added, lanes, pitch = (scratch + plan[_MASK_AT]) * plan[_HAS_MASK], plan[_LANES], plan[_LANES] * size
    parts, down = -(-plan[_VALUE_WIDTH] // plan[_VALUE_PART]), -(-plan[_QUERIES] // plan[_TILE_QUERIES])
    across = -(-plan[_GROUP] // plan[_TILE_HEADS])
    for unit in range(first, last):
        first_column, band = unit % parts * plan[_VALUE_PART], unit // parts % down
        # Causal work grows with the query, so early and late ones alternate to load the threads alike.
        query = (down - 1 - band // 2 if band % 2 else band // 2) * plan[_TILE_QUERIES]
        member, shared = unit // parts // down % across * plan[_TILE_HEADS], unit // parts // down // across
        batch, kv_head = shared // plan[_KV_HEADS], shared % plan[_KV_HEADS]
        head, columns = kv_head * plan[_GROUP] + member, min(plan[_VALUE_PART], plan[_VALUE_WIDTH] - first_column)
        tile = (min(plan[_TILE_HEADS], plan[_GROUP] - member), min(plan[_TILE_QUERIES], plan[_QUERIES] - query))
        length = _length(plan, lengths, batch, scratch)
        position = query + (length - plan[_QUERIES]) * plan[_BOTTOM_RIGHT]
        first_key, end_key = _note_reach(plan, scratch, tile, position, length)
        state = (scratch, pitch, mixed, columns)
        call(plan[_SOFTMAX], (np.int64(START), *state))
        panels.clear(mixed, plan[_SCORES_AT] - plan[_MIXED_AT])
        for key in range(first_key, end_key, _KEY_BLOCK):
            keys = min(_KEY_BLOCK, end_key - key)
            panels.clear(scores, plan[_STAGED_AT] - plan[_SCORES_AT])
            for term in range(0, plan[_WIDTH], plan[_WIDTH_PART]):
                terms = min(plan[_WIDTH_PART], plan[_WIDTH] - term)
                if key == first_key or terms < plan[_WIDTH]:
                    source = _start_of(plan, np.int64(_Q), q, batch, head, query) + term * plan[_Q + _COLUMN]
                    _pack(plan, np.int64(_Q), source, tile, terms, scratch, packed)
                source = _start_of(plan, np.int64(_K), k, batch, kv_head, key) + term * plan[_K + _COLUMN]
                block = _readable(plan, np.int64(_K), source, keys, terms, scratch)
                call(plan[_PRODUCT], (*block, keys, packed, pitch, lanes, terms, scores, pitch))
            if added:
                source = _start_of(plan, np.int64(_MASK), mask, batch, head, query) + key * plan[_MASK + _COLUMN]
                _pack(plan, np.int64(_MASK), source, tile, keys, scratch, added)
            call(plan[_SOFTMAX], (np.int64(WEIGH), *state, scores, added, key, keys, address_of(plan, _SCALARS)))
            source = _start_of(plan, np.int64(_V), v, batch, kv_head, key) + first_column * plan[_V + _COLUMN]
            block = _readable(plan, np.int64(_V), source, keys, columns, scratch)
            call(plan[_PRODUCT], (block[0], block[2], block[1], columns, scores, pitch, lanes, keys, mixed, pitch))
        call(plan[_SOFTMAX], (np.int64(FINISH), *state))
        target = _start_of(plan, np.int64(_OUT), out, batch, head, query) + first_column * plan[_OUT + _COLUMN]
        _unpack(plan, target, tile, columns, scratch)
    keep_alive(memory)


def prepare(kernels: Any, call: Call[Array]) -> Run:
    (q, k, v, mask, lengths), (out,), params = call.inputs, call.outputs, call.signature.params
    plan, real = plan_attention(call.inputs, out, params), working_dtype(call.signature.dtype)
    height, width = tile_shape(real)
    tile_heads = even_part(plan.group, MOST_LANES)
    tile_queries = min(plan.queries, MOST_LANES // tile_heads)
    lanes = -(-tile_heads * tile_queries // width) * width
    width_part, value_part = min(plan.width, _WIDEST_PART), min(plan.value_width, _WIDEST_PART)

    key_rows, value_rows = (-(-count // height) * height for count in (min(plan.keys, _KEY_BLOCK), value_part))
    packed, added = width_part * lanes, key_rows * lanes * (mask is not None)
    staged = key_rows * max(width_part, value_part) * (k.dtype != real or v.dtype != real)
    # A mask may be stored in a wider dtype than it is added in.
    raw = max(packed, added * INT64.itemsize // real.itemsize, value_rows * lanes, staged)
    buffers = [STATE_BYTES // real.itemsize, packed, added, raw, value_rows * lanes, key_rows * lanes, staged]

    numbers = [product_loop(TILES, real), softmax_loop(real), plan.kv_heads, plan.group, plan.queries, plan.keys]
    numbers += [
        plan.width,
        plan.value_width,
        plan.bottom_right,
        plan.before,
        plan.after,
        tile_heads,
        tile_queries,
        lanes,
    ]
    numbers += [width_part, value_part, mask is not None, lengths is not None, *panels.regions(buffers, real.itemsize)]
    for x, strides in ((q, plan.q), (k, plan.k), (v, plan.v)):
        numbers += panels.record(conversion(x.dtype, real), strides)
    numbers += [0] * _RECORD if mask is None else panels.record(mask_conversion(mask.dtype, out.dtype), plan.mask)
    numbers += (
        [0] * _RECORD if lengths is None else panels.record(conversion(lengths.dtype, INT64), (plan.lengths, 0, 0, 0))
    )
    numbers += panels.record(conversion(real, out.dtype), plan.out, is_output=True)
    numbers += scalar_words(score_fields(real), score_scalars(params, plan.width))

    tiles = plan.batch * plan.kv_heads * -(-plan.group // tile_heads) * -(-plan.queries // tile_queries)
    work = tiles * lanes * plan.keys * (plan.width + plan.value_width) // _PRODUCTS_PER_ELEMENT
    run, operands = partial(driver(_run_tiles, allocates=True), np.array(numbers, np.int64)), len(call.inputs) + 1
    return threads.spread(run, tiles * -(-plan.value_width // value_part), work, operands, operands)
