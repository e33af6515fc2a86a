// Adds updates to sums, after sort.cl has sorted each line's indices. The records of one index then lie side by side, and
// one work-item adds them, so there are no atomics and the order never varies. The arrays are the indices, the updates
// and the sums. Numbers are held as their bits, so that these kernels serve every dtype.

INLINE ulong added(const ulong a, const ulong b, const long size, const long is_float) {
    if (!is_float) return a + b;
#if HAS_FLOAT64
    if (size == 8) return as_ulong(as_double(a) + as_double(b));
#endif
    return as_uint(as_float((uint)a) + as_float((uint)b));
}

// A work-item sums a whole block of records, if they have one index. That spares the next kernel a long serial walk.
kernel void sum_blocks(global const uchar *indices, global const uchar *updates, global const uchar *sums,
                       const Plan plan, global const Record *records, global ulong *block_sums, const long block,
                       const long size, const long is_float) {
    const long blocks = plan.length / block, task = get_global_id(0), line = task / blocks;
    if (line >= plan.lines) return;
    const long first = line * plan.length + task % blocks * block;
    if (KEY(records[first]) != KEY(records[first + block - 1])) return;
    FIND_LINE(start, 1, line);
    ulong total = read_bits(updates, start + POSITION(records[first]) * plan.steps[1], size);
    for (long next = first + 1; next < first + block; next++) {
        total = added(total, read_bits(updates, start + POSITION(records[next]) * plan.steps[1], size), size, is_float);
    }
    block_sums[task] = total;
}

// There is a work-item for each record, and the one with the first record of an index adds them all.
kernel void add_segments(global const uchar *indices, global const uchar *updates, global uchar *sums, const Plan plan,
                         global const Record *records, global const ulong *block_sums, const long block,
                         const long size, const long is_float) {
    const long task = get_global_id(0), line = task / plan.length, first = line * plan.length;
    if (line >= plan.lines) return;
    const ulong index = KEY(records[task]);
    if (task > first && KEY(records[task - 1]) == index) return;
    FIND_LINE(start, 1, line);
    FIND_LINE(target, 2, line);
    target += (long)index * plan.steps[2];
    ulong total = read_bits(sums, target, size);
    for (long slot = task - first; slot < plan.length && KEY(records[first + slot]) == index;) {
        // The size of a block is a power of two.
        const bool starts_block = (slot & (block - 1)) == 0 && slot + block <= plan.length;
        if (starts_block && KEY(records[first + slot + block - 1]) == index) {
            total = added(total, block_sums[line * (plan.length / block) + slot / block], size, is_float);
            slot += block;
        } else {
            const ulong update = read_bits(updates, start + POSITION(records[first + slot]) * plan.steps[1], size);
            total = added(total, update, size, is_float);
            slot++;
        }
    }
    write_bits(sums, target, size, total);
}
