"""The loops of an online softmax. Each lane is one query, so nothing is ever summed across a vector.

Their arrays have a row of `pitch` bytes for each key, or for each column of the values.
"""

import math
from functools import cache, partial

from llvmlite import ir

from backends.expressions.products import capped, normalised, score_fields, weight_below
from backends.expressions.values import Value, where
from backends.numba_set.compiler import loop_address
from backends.numba_set.contraction_loops import load_real, tile_shape
from backends.numba_set.emitting import Registers, at, counting, load_scalars
from backends.numba_set.functions import FunctionLanes
from backends.numba_set.lanes import I64, Lanes
from conformance.spec.dtypes import INT64, NAMES, DType

MOST_LANES = 64
FIRST_KEYS, END_KEYS, PEAKS, TOTALS, STATE_BYTES = range(0, 5 * 8 * MOST_LANES, 8 * MOST_LANES)
"""Where the parts of the state lie. A query sees the keys from its first up to its end, which are int64s."""
START, WEIGH, FINISH = range(3)
"""The stages of the loop."""


@cache
def softmax_loop(real: DType) -> int:
    """`loop(stage, state, pitch, mixed, value width, scores, mask or 0, first key, keys, scalars)`.

    Weighing turns a block's products into its weights, and shrinks what has been mixed so far if a peak has risen.
    """
    return loop_address(f"online softmax {NAMES[real]}", partial(_emit, real))


def _emit(real: DType, builder: ir.IRBuilder, arguments: list[ir.Value]) -> None:
    stage, state, pitch, mixed, value_width, scores, mask, first_key, keys, scalar_table = arguments
    lanes = FunctionLanes(builder, tile_shape(real)[1])
    zero = lanes.constant(real.type(0), real)

    def load(address: ir.Value) -> Value:
        return load_real(lanes, address, real)

    with counting(builder, builder.sdiv(pitch, I64(real.itemsize)), lanes.width) as lane:

        def place(array: ir.Value, row: ir.Value) -> ir.Value:
            return at(builder, at(builder, array, row, pitch), lane, real.itemsize)

        peaks, totals = (at(builder, builder.add(state, I64(part)), lane, real.itemsize) for part in (PEAKS, TOTALS))
        with builder.if_then(builder.icmp_signed("==", stage, I64(START))):
            lanes.store(peaks, zero.like(-math.inf), real)
            lanes.store(totals, zero, real)

        with builder.if_then(builder.icmp_signed("==", stage, I64(WEIGH))):
            scalars, before = load_scalars(lanes, scalar_table, score_fields(real)), load(peaks)
            first, end = (
                _within_block(lanes, at(builder, builder.add(state, I64(part)), lane, 8), first_key, real)
                for part in (FIRST_KEYS, END_KEYS)
            )
            highest = Registers(lanes, [before])
            with counting(builder, keys) as key:
                score = Registers(lanes, [load(place(scores, key)) * scalars["scale"]])
                with builder.if_then(lanes.any(scalars["softcap"] != 0)):
                    score.set([capped(score.get()[0], scalars)])
                with builder.if_then(builder.icmp_signed("!=", mask, I64(0))):
                    score.set([score.get()[0] + load(place(mask, key))])
                number = lanes.splat(builder.sitofp(key, zero.code.type.element), real)
                seen = where((number >= first) & (number < end), score.get()[0], -math.inf)
                lanes.store(place(scores, key), seen, real)
                # A NaN is never the peak, but its weight spoils the total.
                highest.set([where(seen > highest.get()[0], seen, highest.get()[0])])
            (peak,), added = highest.get(), Registers(lanes, [zero])
            with counting(builder, keys) as key:
                weight = weight_below(load(place(scores, key)), peak)
                lanes.store(place(scores, key), weight, real)
                added.set([added.get()[0] + weight])
            shrinking = weight_below(before, peak)
            lanes.store(peaks, peak, real)
            lanes.store(totals, load(totals) * shrinking + added.get()[0], real)
            with builder.if_then(lanes.any(peak != before)), counting(builder, value_width) as column:
                lanes.store(place(mixed, column), load(place(mixed, column)) * shrinking, real)

        with builder.if_then(builder.icmp_signed("==", stage, I64(FINISH))), counting(builder, value_width) as column:
            lanes.store(place(mixed, column), normalised(load(place(mixed, column)), load(totals)), real)


def _within_block(lanes: Lanes, address: ir.Value, first_key: ir.Value, real: DType) -> Value:
    """Positions of keys, counted from the block's first. Those that round lie far outside it."""
    return (load_real(lanes, address, INT64) - lanes.splat(first_key, INT64)).to(real)
