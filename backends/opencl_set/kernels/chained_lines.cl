
// A scan of many lines that lie side by side. A work-item holds a chunk, and waits for the one before it in its line.

#define EACH_TURN UNROLL for (uindex_t turn = 0, first = chunk * plan.chunk_length; turn < TURNS; turn++, first += ITEMS)

kernel void fold(ARGUMENTS, volatile global ulong *chain, const int unused) {
    const uindex_t line = (uindex_t)TASK % plan.lines, chunk = (uindex_t)TASK / plan.lines;
    if (chunk >= plan.chunks) return;
    x += plan.x_start + offset_of(&plan.across, 0, line);
    out += plan.out_start + offset_of(&plan.across, 1, line);
    Elements held[TURNS];
    EACH_TURN held[turn] = read(x, &plan.along, first, plan.length);
    // Items past the end spoil only the state of a line's last chunk, which nothing reads.
    State total = identity();
    EACH_TURN total = absorb_several(total, held[turn].items, 0, scalars);
    State running = chunk ? await(chain + (TASK - plan.lines) * WORDS) : identity();
    publish(chain + TASK * WORDS, combine(running, total, scalars));
    EACH_TURN write(out, &plan.along, first, plan.length, scan_items(&running, held[turn], plan.inclusive, scalars));
}
