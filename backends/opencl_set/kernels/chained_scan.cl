
// A scan that reads each element once, for NVIDIA's GPUs. They start work-groups in order and keep them running, so a
// team may wait for earlier ones; OpenCL itself promises neither.
//
// 32 chunks make a block, and 32 blocks a span. One warp gathers the earlier chunks of the team's block, one the
// earlier blocks of its span, and one all the spans before. The states always combine in the same order, so a result
// is the same on every run.

#define SPAN (WARP * WARP)

// Each word travels with a flag in one store, so that no fence is needed. The memory starts as zeros.
INLINE void publish(volatile global ulong *slot, State state) {
    const Words own = {state};
    EACH_WORD slot[word] = upsample(1u, own.words[word]);
}

INLINE State await(volatile global ulong *slot) {
    Words own;
    EACH_WORD {
        ulong flagged;
        do flagged = slot[word]; while (!flagged);
        own.words[word] = flagged;
    }
    return own.state;
}

// `chain` has three levels, each with a slot for every team. A block or a span is in the slot of its last chunk.
kernel TEAM_SIZE void fold(ARGUMENTS, volatile global ulong *chain, const int unused) {
    local State shared[TEAM / WARP], gathered[3];
    const uindex_t line = (uindex_t)TASK / plan.chunks, chunk = TASK - line * plan.chunks, first = (chunk * TEAM + MEMBER) * ITEMS;
    const Elements elements = read(x + plan.x_start + offset_of(&plan.across, 0, line), &plan.along, first, plan.length);
    State total, own = absorb_items(identity(), elements, first, plan.length, scalars);
    own = team_prefix(shared, own, &total, scalars);

    const uint level = MEMBER / WARP, in_block = chunk % WARP, in_span = chunk % SPAN;
    const size_t level_size = get_num_groups(0) * WORDS;
    volatile global ulong *slot = chain + TASK * WORDS;
    if (MEMBER == 0) publish(slot, total);
    if (level < 3) {
        const uint count = level == 0 ? in_block : level == 1 ? in_span / WARP : chunk >= SPAN;
        const uint back = level == 0 ? in_block - LANE : level == 1 ? in_span + 1 - (LANE + 1) * WARP : in_span + 1;
        State state = identity();
        if (LANE < count) state = await(slot + level * level_size - back * WORDS);
        state = warp_scan(state, WARP, scalars);
        if (LANE == WARP - 1) gathered[level] = state;
        if (MEMBER == WARP - 1 && in_block == WARP - 1) publish(slot + level_size, combine(state, total, scalars));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const State earlier = combine(combine(gathered[2], gathered[1], scalars), gathered[0], scalars);
    if (MEMBER == 0 && in_span == SPAN - 1) publish(slot + 2 * level_size, combine(earlier, total, scalars));

    own = combine(earlier, own, scalars);
    const Results results = scan_items(&own, elements, plan.inclusive, scalars);
    write(out + plan.out_start + offset_of(&plan.across, 1, line), &plan.along, first, plan.length, results);
}
