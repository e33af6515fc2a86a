"""Runs a direct convolution over any layout, a tile of pixels and a block of filters at a time.

Each channel's part of the image is copied, with its padding, into one flat plane for each phase of the stride.
There a tap is a fixed shift, so no patch is ever written out. The sums between the end of one row and the start of
the next are computed too, and dropped. Taps that a dilation sets far apart have a plane each.
"""

from functools import partial
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from backends.calls import Call, Run
from backends.compiled_set import CompiledSet
from backends.expressions.layers import ConvolutionSteps, convolution_scalars, convolution_steps
from backends.expressions.maps import Map
from backends.numba_set import convolution_loops as loops
from backends.numba_set import threads
from backends.numba_set.compiler import driver, helper
from backends.numba_set.copy_loops import copy_loop
from backends.numba_set.emitting import scalar_words
from backends.numba_set.map_loops import WIDEST, map_loop
from backends.numba_set.memory import address_of, call, data_of, keep_alive, peek, poke, stack_bytes
from backends.windows import ConvolutionPlan, Side, one_after_another, plan_convolutions
from conformance.spec.axes import Params

_TILE_PIXELS, _MOST_FILTERS, _MOST_TERMS = 256, 264, 288
"""With these, the sums and the planes stay in the second-level cache, and a few filters' weights in the first."""
_FAR_APART = 1024
_WIDEST_HALO = 0.5
"""As a share of the tile. Past it, the planes of a dilated convolution cost more to share than to copy."""
_PRODUCTS_PER_ELEMENT = 32
"""As much work as one element of an elementwise op."""

# A plan is these numbers, a record for each operand, the loop's table, and scalars.
(
    _LOOP, _GROUPS, _CHANNELS, _FILTERS,
    _HEIGHT, _OUT_HEIGHT, _TAP_ROWS, _STRIDE_DOWN, _DILATION_DOWN, _TOP,
    _WIDTH, _OUT_WIDTH, _TAP_COLUMNS, _STRIDE_ACROSS, _DILATION_ACROSS, _LEFT,
    _WEIGHT_GROUP, _WEIGHT_START, _OUT_START, _CHANNEL_BLOCK, _FILTER_BLOCK, _TILE_ROWS, _TILE_COLUMNS,
    _ROW_PHASES, _COLUMN_PHASES, _HALO_ROWS, _PITCH, _PLANE, _SUMS_PITCH,
    _PADDING, _STAGES_WEIGHTS, _FINISH_SCALARS, _RATIO_SCALAR,
    _PLANES_AT, _WEIGHTS_AT, _BIAS_AT, _RATIOS_AT, _SCALARS_AT, _RAW_AT, _SCRATCH, _RECORDS,
) = range(41)  # fmt: skip
_COPY, _SIZE, _CONVERT, _SCALARS, _OUTER, _CHANNEL, _ROW, _STEP, _RECORD = range(9)
_X, _WEIGHT, _BIAS, _SCALES, _OUT, _TABLE = range(_RECORDS, _RECORDS + 6 * _RECORD, _RECORD)


@helper
def _apply(loop: int, count: int, source: int, target: int, scalars: int) -> None:
    addresses = stack_bytes(16)
    poke(addresses, source)
    poke(addresses + 8, target)
    call(loop, (count, addresses, scalars))


@helper
def _convert(plan: Any, record: int, count: int, source: int, target: int) -> None:
    _apply(plan[record + _CONVERT], count, source, target, address_of(plan, plan[record + _SCALARS]))


@helper
def _stage_vector(plan: Any, scratch: int, record: int, vector: int, first: int, count: int, target: int) -> None:
    """A part of the bias or of the scales. `target` counts from the start of the scratch memory."""
    raw, step = scratch + plan[_RAW_AT], plan[record + _OUTER]
    call(plan[record + _COPY], (1, count, raw, 0, plan[record + _SIZE], data_of(vector) + first * step, 0, step))
    _convert(plan, record, count, raw, scratch + target)


@helper
def _copy_planes(copy: int, shape: Any, target: Any, source: Any, by_rows: bool) -> None:
    """Each side is an address and three strides. `by_rows` suits an array whose channels are innermost."""
    for index in range(shape[1] if by_rows else shape[0]):
        outer, inner = (2, 1) if by_rows else (1, 2)
        to, origin = target[0] + index * target[outer], source[0] + index * source[outer]
        call(copy, (shape[inner - 1], shape[2], to, target[inner], target[3], origin, source[inner], source[3]))


@helper
def _stage_pixels(plan: Any, scratch: int, x: int, channels: int, top: int, left: int, rows: int) -> None:
    """`top` and `left` are those of the tile among the results."""
    size, down, across, pitch = plan[_X + _SIZE], plan[_STRIDE_DOWN], plan[_STRIDE_ACROSS], plan[_PITCH]
    phases = (plan[_ROW_PHASES], plan[_COLUMN_PHASES])
    count, rows = phases[0] * phases[1] * plan[_PLANE], rows + plan[_HALO_ROWS]
    staged, copy = scratch + plan[_RAW_AT if plan[_X + _CONVERT] else _PLANES_AT], plan[_X + _COPY]
    call(copy, (1, channels * count + WIDEST, staged, 0, size, address_of(plan, _PADDING), 0, 0))
    for phase in range(phases[0] * phases[1]):
        y = top * down + phase // phases[1] * plan[_DILATION_DOWN] - plan[_TOP]
        x_left = left * across + phase % phases[1] * plan[_DILATION_ACROSS] - plan[_LEFT]
        first_row, last_row = max(-(y // down), 0), min(-((y - plan[_HEIGHT]) // down), rows)
        first, last = max(-(x_left // across), 0), min(-((x_left - plan[_WIDTH]) // across), pitch)
        if first < last and first_row < last_row:
            start = x + (y + first_row * down) * plan[_X + _ROW] + (x_left + first * across) * plan[_X + _STEP]
            source = (start, plan[_X + _CHANNEL], down * plan[_X + _ROW], across * plan[_X + _STEP])
            target = (
                staged + (phase * plan[_PLANE] + first_row * pitch + first) * size,
                count * size,
                pitch * size,
                size,
            )
            _copy_planes(
                copy, (channels, last_row - first_row, last - first), target, source, abs(source[1]) < abs(source[3])
            )
    if plan[_X + _CONVERT]:
        _convert(plan, np.int64(_X), channels * count, staged, scratch + plan[_PLANES_AT])


@helper
def _stage_weights(plan: Any, scratch: int, weight: int, filters: int, channels: int) -> int:
    """Weights are read where they lie, or else staged in the order filter, tap, channel."""
    if not plan[_STAGES_WEIGHTS]:
        return weight
    size, taps = plan[_WEIGHT + _SIZE], plan[_TAP_ROWS] * plan[_TAP_COLUMNS]
    raw = scratch + plan[_RAW_AT if plan[_WEIGHT + _CONVERT] else _WEIGHTS_AT]
    block = plan[_CHANNEL_BLOCK] * size
    for tap in range(taps):
        source = (
            weight + tap // plan[_TAP_COLUMNS] * plan[_WEIGHT + _ROW] + tap % plan[_TAP_COLUMNS] * plan[_WEIGHT + _STEP]
        )
        strides = (plan[_WEIGHT + _OUTER], plan[_WEIGHT + _CHANNEL])
        call(plan[_WEIGHT + _COPY], (filters, channels, raw + tap * block, taps * block, size, source, *strides))
    if plan[_WEIGHT + _CONVERT]:
        _convert(plan, np.int64(_WEIGHT), filters * taps * plan[_CHANNEL_BLOCK], raw, scratch + plan[_WEIGHTS_AT])
    return scratch + plan[_WEIGHTS_AT]


@helper
def _finish_each_filter(plan: Any, scratch: int, filters: int, results: int) -> None:
    """With its own ratio in a copy of the scalars, since threads share the plan."""
    scalars, pitch = scratch + plan[_SCALARS_AT], plan[_SUMS_PITCH]
    for position in range(plan[_FINISH_SCALARS]):
        poke(scalars + 8 * position, plan[plan[_OUT + _SCALARS] + position])
    for number in range(filters):
        poke(scalars + 8 * plan[_RATIO_SCALAR], peek(scratch + plan[_RATIOS_AT] + 8 * number))
        sums, target = (
            scratch + number * plan[_TABLE + loops.SUMS_STRIDE],
            results + number * pitch * plan[_OUT + _SIZE],
        )
        _apply(plan[_OUT + _CONVERT], plan[_TILE_ROWS] * plan[_PITCH], sums, target, scalars)


@helper
def _store(plan: Any, scratch: int, out: int, shape: Any) -> None:
    results, size = scratch, plan[_OUT + _SIZE]
    if plan[_SCALES + _CONVERT]:
        results += plan[_RAW_AT]
        _finish_each_filter(plan, scratch, shape[0], results)
    elif plan[_OUT + _CONVERT]:
        results += plan[_RAW_AT]
        _convert(plan, np.int64(_OUT), shape[0] * plan[_SUMS_PITCH], scratch, results)
    target = (out, plan[_OUT + _CHANNEL], plan[_OUT + _ROW], plan[_OUT + _STEP])
    source = (results, plan[_SUMS_PITCH] * size, plan[_PITCH] * size, size)
    _copy_planes(plan[_OUT + _COPY], shape, target, source, abs(target[1]) < abs(target[3]))


def _run_tiles(plan: Any, first: int, last: int, x: int, weight: int, bias: int, scales: int, out: int) -> None:
    """The operands are ids. The scratch memory starts with the sums."""
    memory = np.empty(plan[_SCRATCH] // 8 + 8, np.int64)
    scratch, blocks = (address_of(memory, 0) + 63) & -64, -(-plan[_FILTERS] // plan[_FILTER_BLOCK])
    across, down = -(-plan[_OUT_WIDTH] // plan[_TILE_COLUMNS]), -(-plan[_OUT_HEIGHT] // plan[_TILE_ROWS])
    for unit in range(first, last):
        tile, group = divmod(unit // blocks, plan[_GROUPS])
        first_filter = unit % blocks * plan[_FILTER_BLOCK]
        first_result = group * plan[_FILTERS] + first_filter
        image, top, left = (
            tile // across // down,
            tile // across % down * plan[_TILE_ROWS],
            tile % across * plan[_TILE_COLUMNS],
        )
        filters = min(plan[_FILTER_BLOCK], plan[_FILTERS] - first_filter)
        rows, columns = (
            min(plan[_TILE_ROWS], plan[_OUT_HEIGHT] - top),
            min(plan[_TILE_COLUMNS], plan[_OUT_WIDTH] - left),
        )
        _stage_vector(plan, scratch, np.int64(_BIAS), bias, first_result, filters, plan[_BIAS_AT])
        if plan[_SCALES + _CONVERT]:
            _stage_vector(plan, scratch, np.int64(_SCALES), scales, first_result, filters, plan[_RATIOS_AT])
        group_x = data_of(x) + image * plan[_X + _OUTER] + group * plan[_CHANNELS] * plan[_X + _CHANNEL]
        group_weight = data_of(weight) + plan[_WEIGHT_START] + group * plan[_WEIGHT_GROUP]
        # Even with no channels, one turn starts the sums from the bias.
        for channel in range(0, max(plan[_CHANNELS], 1), plan[_CHANNEL_BLOCK]):
            channels = min(plan[_CHANNEL_BLOCK], plan[_CHANNELS] - channel)
            _stage_pixels(plan, scratch, group_x + channel * plan[_X + _CHANNEL], channels, top, left, rows)
            weight_at = group_weight + first_filter * plan[_WEIGHT + _OUTER] + channel * plan[_WEIGHT + _CHANNEL]
            weights = (_stage_weights(plan, scratch, weight_at, filters, channels), filters, channels)
            pixels = (scratch + plan[_PLANES_AT], (rows - 1) * plan[_PITCH] + columns)
            start_from = 0 if channel else scratch + plan[_BIAS_AT]
            call(plan[_LOOP], (address_of(plan, _TABLE), *weights, *pixels, scratch, start_from))
        start = data_of(out) + plan[_OUT_START] + image * plan[_OUT + _OUTER] + first_result * plan[_OUT + _CHANNEL]
        _store(plan, scratch, start + top * plan[_OUT + _ROW] + left * plan[_OUT + _STEP], (filters, rows, columns))
    keep_alive(memory)


def _even_part(total: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts that are no larger than about `most`."""
    return -(-total // (-(-total // max(most, 1)) * multiple)) * multiple


def _odd_lines(elements: int) -> int:
    """Room for so many and a vector more, in an odd number of cache lines, so that rows fall in different sets."""
    return (-(-(elements + WIDEST) // 16) | 1) * 16


def _record(work: Map, strides: tuple[int, ...], size: int) -> list[int]:
    convert = map_loop(work).address if work.inputs != work.outputs or len(strides) == 1 else 0
    return [copy_loop(size), size, convert, 0, *(step * size for step in (*strides, 0, 0, 0)[:4])]


class _Planes(NamedTuple):
    """Along one axis, tap j reads the plane j % phases, shifted by j // phases * shift."""

    phases: int
    shift: int
    halo: int
    """How much longer than its tile a plane is."""

    @classmethod
    def of(cls, side: Side, tile: int) -> "_Planes":
        common = gcd(side.stride, side.dilation)
        phases, shift = min(side.stride // common, side.taps), side.dilation // common
        halo = (side.taps - 1) // phases * shift
        return cls(side.taps, 0, 0) if shift > 1 and halo > tile * _WIDEST_HALO else cls(phases, shift, halo)


def prepare(kernels: CompiledSet[Any], checked: Call[Any]) -> Run:
    steps = convolution_steps(checked.signature.dtype, tuple(x.dtype for x in checked.inputs), kernels.has_float64)
    scalars = convolution_scalars(checked.signature.params)
    plans = plan_convolutions(checked.spec.name, checked.inputs, checked.outputs[0], checked.signature)
    return one_after_another([_prepare_one(steps, scalars, plan) for plan in plans])


def _prepare_one(steps: ConvolutionSteps, scalars: Params, layout: ConvolutionPlan) -> Run:
    rows, columns, size = layout.rows, layout.columns, steps.accumulator.itemsize
    taps, filters_at_once = rows.taps * columns.taps, loops.filters_at_once(layout.filters)
    channel_block = _even_part(max(layout.channels, 1), _MOST_TERMS // taps)
    filter_block = _even_part(layout.filters, _MOST_FILTERS, filters_at_once)
    tile_columns = _even_part(columns.results, _TILE_PIXELS, 1 if rows.results > 1 else WIDEST)
    tile_rows = _even_part(rows.results, _TILE_PIXELS // tile_columns)
    down, across = _Planes.of(rows, tile_rows), _Planes.of(columns, tile_columns)
    pitch = tile_columns + across.halo
    plane, sums_pitch = _odd_lines((tile_rows + down.halo) * pitch), _odd_lines(tile_rows * pitch)
    planes = down.phases * across.phases * plane
    # Taps that lie far apart would evict each other from the cache.
    stages_weights = steps.weight.inputs != steps.weight.outputs or (
        taps > 1 and abs(layout.weight[3]) * size >= _FAR_APART
    )
    finish_fields = [name for name, _ in steps.finish.scalars]
    counts = [
        filter_block * sums_pitch,
        channel_block * planes,
        filter_block * taps * channel_block * stages_weights,
        filter_block,
        # The ratios and the scalars are float64, and the sums may be half as wide.
        2 * filter_block,
        2 * len(finish_fields),
    ]
    regions = np.cumsum([_odd_lines(count) * size for count in (*counts, max(counts))]).tolist()

    weight_size, out_size = steps.weight.inputs[0].itemsize, steps.finish.outputs[0].itemsize
    numbers = [loops.convolution_loop(steps.accumulator, taps, filters_at_once)]
    numbers += [layout.groups, layout.channels, layout.filters, *rows, *columns]
    numbers += [layout.weight_group * weight_size, layout.weight_start * weight_size, layout.out_start * out_size]
    numbers += [channel_block, filter_block, tile_rows, tile_columns, down.phases, across.phases, down.halo]
    numbers += [pitch, plane, sums_pitch, scalars.get("x_zero_point", 0), stages_weights]
    numbers += [len(finish_fields), finish_fields.index("ratio") if steps.ratio else 0, *regions, *[0] * (_TABLE - _X)]
    works = {_X: (steps.x, layout.x), _WEIGHT: (steps.weight, layout.weight), _BIAS: (steps.bias, (layout.bias,))}
    works |= {_SCALES: (steps.ratio, (layout.scales,))} if steps.ratio and layout.scales is not None else {}
    works |= {_OUT: (steps.finish, layout.out)}
    for record, (work, strides) in works.items():
        itemsize = out_size if record == _OUT else work.inputs[0].itemsize
        numbers[record : record + _RECORD] = _record(work, strides, itemsize)
    weight = (taps * channel_block, 1, columns.taps * channel_block, channel_block) if stages_weights else layout.weight
    table = [weight[0], weight[1], planes, sums_pitch, 0]
    for i, j in np.ndindex(rows.taps, columns.taps):
        phase = i % down.phases * across.phases + j % across.phases
        shift = i // down.phases * down.shift * pitch + j // across.phases * across.shift
        table += [i * weight[2] + j * weight[3], phase * plane + shift]
    numbers += [count * size for count in table]
    numbers[_TABLE + loops.TAP_COUNT] = taps
    for record, (work, _) in works.items():
        numbers[record + _SCALARS] = len(numbers)
        numbers += scalar_words(work.scalars, scalars)
    tiles = layout.batch * -(-rows.results // tile_rows) * -(-columns.results // tile_columns)
    units = tiles * layout.groups * -(-layout.filters // filter_block)
    results = layout.pixels * layout.groups * layout.filters
    run = partial(driver(_run_tiles, allocates=True), np.array(numbers, np.int64))
    return threads.spread(run, units, results * layout.terms // _PRODUCTS_PER_ELEMENT, 5, 5)
