
// A softmax or a norm whose line fits in the registers of its team, and so is read once.

#define EACH_TURN UNROLL for (uindex_t turn = 0, first = MEMBER * ITEMS; turn < TURNS; turn++, first += TEAM * ITEMS)

kernel TEAM_SIZE void fold(ARGUMENTS, global State *unused_states, const int unused) {
    local State shared[2 * TEAM];
    x += plan.x_start + offset_of(&plan.across, 0, TASK);
    out += plan.out_start + offset_of(&plan.across, 1, TASK);
    Elements held[TURNS];
    // So that the loads are all under way before the first is needed.
    if (is_plain(x, out, &plan.along) && plan.length % ITEMS == 0)
        EACH_TURN held[turn] = *(global const Elements *)(x + min(first, (uindex_t)plan.length - ITEMS));
    else EACH_TURN held[turn] = read(x, &plan.along, first, plan.length);
    State state = identity();
    EACH_TURN state = absorb_items(state, held[turn], first, plan.length, scalars);
    team_prefix(shared, state, &state, scalars);
    EACH_TURN if (first < plan.length) {
        const Results results = finish_items(state, held[turn], VECTORS(PASS_VECTOR) &plan, first, scalars);
        write(out, &plan.along, first, plan.length, results);
    }
}
