// Attention in one pass over the keys, with an online softmax. The generated part before this defines Query, Key, Value,
// Mask, Length and Result, with widen_*(), capped(), weights_below() and finish().
//
// A work-group takes ROWS of the queries that share a head of k and v, and up to VALUE_RUNS runs of the values' columns.
// It has the scores of one BLOCK of keys at a time. Each step is a number of slots, which its work-items share out, so
// that on a CPU one work-item can do all.
//
// Where there are too few queries to fill a GPU, as when a model decodes, the keys are split among work-groups. Then
// `out` has a record of Sums for each query and split: its peak, its total and its columns. join_splits finishes those.

#define BANDS (ROWS / ROWS_EACH)
#define KEY_RUNS (BLOCK / RUN)
#define SHARE(slot, count) for (int slot = get_local_id(0); slot < (count); slot += GROUP)
#if GROUP > 1
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)
#else
#define WAIT
#endif

// Strides count elements. A query sees `before` keys to the left of its position, and `after` to the right.
typedef struct {
    long starts[6];
    long kv_heads, group, queries, keys, width, value_width, bottom_right, before, after;
    long q[4], k[4], v[4], mask[4], out[4], lengths, has_lengths, mask_kind, splits, results;
} Plan;
enum { NO_MASK, OF_BOOLS, ADDED };
enum { PEAK, TOTAL, COLUMNS };

// One query of one head: where its operands start, and its position among the keys.
typedef struct { long q, mask, out, position; } Row;

RUN_READER(query_run, Query, widen_query_run)
RUN_READER(key_run, Key, widen_key_run)
RUN_READER(value_run, Value, widen_value_run)

OFTEN_USED Sum masked(Sum score, global const Mask *mask, long at, int kind) {
    if (kind == OF_BOOLS) return ((global const uchar *)mask)[at] ? score : -INFINITY;
    Sum added;
    widen_mask(mask[at], &added, (Scalars){0});
    return score + added;
}

OFTEN_USED Sums weights_of(Sums scores, Sum peak) {
    Sums weights;
    weights_below(scores, (Sums)peak, &weights, (Scalars){0});
    return weights;
}

OFTEN_USED Sum with_cap(Sum score, Scalars scalars) {
    capped(score, &score, scalars);
    return score;
}

// Whole contiguous runs have loops of their own, in which no call forces the sums out of their registers.
#define ADD_PRODUCTS(first, end, q_step, k_step, count) \
    for (long term = first; term < end; term += RUN) { \
        const Sums shared = key_run(k + (block + key) * plan.k[2] + term * k_step, k_step, count); \
        EACH_ROW(i) sums[i] += shared * query_run(q + query_at[i] + term * q_step, q_step, count); \
    }
#define ADD_VALUES(step, count) \
    for (int key = 0; key < keys; key++) { \
        const Sums shared = value_run(v + (block + key) * plan.v[2] + run * RUN * step, step, count); \
        EACH_ROW(i) sums[i] += shared * ((local const Sum *)scores[top + i])[key]; \
    }

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void attention(
    global const Query *q, global const Key *k, global const Value *v, global const Mask *mask,
    global const Length *lengths, global Result *restrict out, const Plan plan, const Scalars scalars
) {
    // The spare run keeps the rows in different banks.
    local Lanes scores[ROWS][KEY_RUNS + 1], mixed[ROWS][VALUE_RUNS];
    local Row rows[ROWS];
    local Sum peaks[ROWS], totals[ROWS], shrinkings[ROWS];

    const ulong all_rows = plan.queries * plan.group, tiles = (all_rows - 1) / ROWS + 1;
    const ulong parts = (plan.value_width - 1) / (VALUE_RUNS * RUN) + 1;
    const ulong splits = ON_GPU ? plan.splits : 1, split = get_group_id(0) % splits, unit = get_group_id(0) / splits;
    // Causal work grows with the query, so the last ones start first.
    const long first_row = (tiles - 1 - unit / parts % tiles) * ROWS, first_column = unit % parts * (VALUE_RUNS * RUN);
    const long batch = unit / parts / tiles / plan.kv_heads, kv_head = unit / parts / tiles % plan.kv_heads;
    const int row_count = min(all_rows - first_row, (ulong)ROWS), bands = (row_count - 1) / ROWS_EACH + 1;
    const int columns = min(plan.value_width - first_column, (long)(VALUE_RUNS * RUN)), runs = (columns - 1) / RUN + 1;
    long length = plan.keys;
    if (plan.has_lengths) length = clamp((long)lengths[plan.starts[4] + batch * plan.lengths], 0L, plan.keys);
    const long offset = plan.bottom_right ? length - plan.queries : 0;
    const long first_seen = max(first_row / plan.group + offset - plan.before, 0L);
    const long end_seen = min((first_row + row_count - 1) / plan.group + offset + plan.after + 1, length);
    const long split_keys = (max(end_seen - first_seen - 1, 0L) / (splits * BLOCK) + 1) * BLOCK;
    const long first_key = first_seen + split * split_keys, end_key = min(first_key + split_keys, end_seen);
    const long contiguous_width = plan.q[3] == 1 && plan.k[3] == 1 ? plan.width / RUN * RUN : 0;
    k += plan.starts[1] + batch * plan.k[0] + kv_head * plan.k[1];
    v += plan.starts[2] + batch * plan.v[0] + kv_head * plan.v[1] + first_column * plan.v[3];

    // Past the last row it is used again, and those results are dropped.
    SHARE(row, ROWS) {
        const long number = first_row + min(row, row_count - 1), query = number / plan.group;
        const long head = kv_head * plan.group + number % plan.group;
        rows[row].q = plan.starts[0] + batch * plan.q[0] + head * plan.q[1] + query * plan.q[2];
        rows[row].mask = plan.starts[3] + batch * plan.mask[0] + head * plan.mask[1] + query * plan.mask[2];
        rows[row].out = plan.starts[5] + batch * plan.out[0] + head * plan.out[1] + query * plan.out[2];
        rows[row].position = query + offset;
        peaks[row] = -INFINITY;
        totals[row] = 0;
    }
    SHARE(slot, ROWS * runs) mixed[slot / runs][slot % runs].all = 0;
    WAIT;

    // The range is the same for the whole work-group, and never reaches past the length.
    // PoCL 3.0 miscompiles barriers in a loop that may be skipped, so an empty range takes one turn with no keys.
    long block = first_key;
    do {
        const int keys = clamp(end_key - block, 0L, (long)BLOCK), key_runs = (keys + RUN - 1) / RUN;
        SHARE(slot, bands * key_runs * RUN) {
            const int top = slot % bands * ROWS_EACH, key = slot / bands;
            Sums sums[ROWS_EACH];
            long query_at[ROWS_EACH];
            EACH_ROW(i) sums[i] = 0, query_at[i] = rows[top + i].q;
            if (key < keys) {
                ADD_PRODUCTS(0, contiguous_width, 1, 1, RUN)
                ADD_PRODUCTS(contiguous_width, plan.width, plan.q[3], plan.k[3], plan.width - term)
            }
            EACH_ROW(i) {
                const long ahead = block + key - rows[top + i].position;
                Sum score = -INFINITY;
                if (key < keys && -plan.before <= ahead && ahead <= plan.after) {
                    score = sum_of_lanes(sums[i]) * scalars.scale;
                    if (scalars.softcap != 0) score = with_cap(score, scalars);
                    if (plan.mask_kind) score = masked(score, mask, rows[top + i].mask + (block + key) * plan.mask[3], plan.mask_kind);
                }
                scores[top + i][key / RUN].each[key % RUN] = score;
            }
        }
        WAIT;

        // A NaN is never the peak, but its weight spoils the total.
        SHARE(row, bands * ROWS_EACH) {
            Lanes highest = {(Sums)peaks[row]};
            for (int run = 0; run < key_runs; run++) highest.all = scores[row][run].all > highest.all ? scores[row][run].all : highest.all;
            Sum peak = peaks[row];
            EACH(lane, RUN) peak = highest.each[lane] > peak ? highest.each[lane] : peak;
            shrinkings[row] = weights_of((Sums)peaks[row], peak).s0;
            peaks[row] = peak;
        }
        WAIT;

        SHARE(slot, bands * ROWS_EACH * key_runs) {
            const int row = slot / key_runs, run = slot % key_runs;
            scores[row][run].all = weights_of(scores[row][run].all, peaks[row]);
        }
        WAIT;

        SHARE(row, row_count) {
            Sums added = 0;
            for (int run = 0; run < key_runs; run++) added += scores[row][run].all;
            totals[row] = totals[row] * shrinkings[row] + sum_of_lanes(added);
        }
        SHARE(slot, bands * runs) {
            const int top = slot / runs * ROWS_EACH, run = slot % runs;
            Sums sums[ROWS_EACH];
            EACH_ROW(i) sums[i] = 0;
            if (plan.v[3] == 1 && columns - run * RUN >= RUN) ADD_VALUES(1, RUN)
            else ADD_VALUES(plan.v[3], columns - run * RUN)
            EACH_ROW(i) mixed[top + i][run].all = mixed[top + i][run].all * shrinkings[top + i] + sums[i];
        }
        WAIT;
    } while ((block += BLOCK) < end_key);

    SHARE(slot, row_count * columns) {
        const int row = slot / columns, column = slot % columns;
        const Sum sum = mixed[row][column / RUN].each[column % RUN];
        if (splits == 1) {
            Result result;
            finish(sum, totals[row], &result, scalars);
            out[rows[row].out + (first_column + column) * plan.out[3]] = result;
        } else {
            const long number = (unit / parts / tiles * all_rows + first_row + row) * splits + split;
            global Sum *record = (global Sum *)out + number * (COLUMNS + plan.value_width);
            record[COLUMNS + first_column + column] = sum;
            if (first_column + column == 0) record[PEAK] = peaks[row], record[TOTAL] = totals[row];
        }
    }
}

#if ON_GPU
kernel void join_splits(global const Sum *restrict records, global Result *restrict out, const Plan plan, const Scalars scalars) {
    const long number = get_group_id(0) * (long)get_local_size(0) + get_local_id(0), size = COLUMNS + plan.value_width;
    if (number >= plan.results) return;
    const long row = number / plan.value_width, column = number % plan.value_width, shared = row / plan.group / plan.queries;
    records += row * plan.splits * size;
    Sum peak = -INFINITY, total = 0, sum = 0;
    for (long split = 0; split < plan.splits; split++) peak = records[split * size + PEAK] > peak ? records[split * size + PEAK] : peak;
    for (long split = 0; split < plan.splits; split++) {
        const Sum share = weights_of((Sums)records[split * size + PEAK], peak).s0;
        total += share * records[split * size + TOTAL];
        sum += share * records[split * size + COLUMNS + column];
    }
    const long batch = shared / plan.kv_heads, head = shared % plan.kv_heads * plan.group + row % plan.group;
    const long at = batch * plan.out[0] + head * plan.out[1] + row / plan.group % plan.queries * plan.out[2];
    Result result;
    finish(sum, total, &result, scalars);
    out[plan.starts[5] + at + column * plan.out[3]] = result;
}
#endif
