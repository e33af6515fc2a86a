
// A scan that reads each element once. A team takes the next chunk, publishes its state, and waits for those of the
// earlier chunks in its block of TEAM - 1, and for that of all the blocks before. Those teams have all started, so the
// wait ends. The states always combine in the same order, so a result is the same on every run.

#define BLOCK (TEAM - 1)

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

// `chain` has a counter, then a slot for each chunk, then as many for the blocks.
kernel TEAM_SIZE void fold(ARGUMENTS, volatile global ulong *chain, const int unused) {
    local State shared[2 * TEAM];
    local uint ticket;
    if (MEMBER == 0) ticket = atomic_inc((volatile global uint *)chain);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uindex_t line = ticket / (uindex_t)plan.chunks, chunk = ticket - line * plan.chunks, place = chunk % BLOCK;
    const uindex_t first = (chunk * TEAM + MEMBER) * ITEMS;
    const Elements elements = read(x + plan.x_start + offset_of(&plan.across, 0, line), &plan.along, first, plan.length);
    State total, earlier, own = absorb_items(identity(), elements, first, plan.length, scalars);
    own = team_prefix(shared, own, &total, scalars);

    volatile global ulong *slot = chain + 1 + (size_t)ticket * WORDS, *block_slot = slot + get_num_groups(0) * WORDS;
    if (MEMBER == 0) publish(slot, total);
    State awaited = identity();
    if (MEMBER == 0 && chunk >= BLOCK) awaited = await(block_slot - (place + 1) * WORDS);
    if (MEMBER > 0 && MEMBER <= place) awaited = await(slot - (place + 1 - MEMBER) * WORDS);
    team_prefix(shared, awaited, &earlier, scalars);
    if (MEMBER == 0 && place == BLOCK - 1) publish(block_slot, combine(earlier, total, scalars));

    own = combine(earlier, own, scalars);
    const Results results = scan_items(&own, elements, plan.inclusive, scalars);
    write(out + plan.out_start + offset_of(&plan.across, 1, line), &plan.along, first, plan.length, results);
}
