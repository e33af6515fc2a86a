// Scans, reductions and softmax. The generated part before this defines Element, Result, State and Scalars,
// with identity(), lift(), combine() and finish().
//
// A line is cut into chunks, and a team of TEAM work-items takes each. With several chunks there are two
// launches: the first leaves each chunk's state, and the second starts from those that it needs. No work-group
// waits for another, and a result is the same on every run.

#if TEAM > 1
#define MEMBER get_local_id(0)
#define TASK get_group_id(0)
#else
#define MEMBER 0
#define TASK get_global_id(0)
#endif
#define EACH_ITEM UNROLL for (int item = 0; item < ITEMS; item++)

// Axis 0 is the innermost. Strides count elements: those of the input, then of the output.
typedef struct { index_t rank, sizes[MAX_RANK], strides[2][MAX_RANK]; } Axes;

typedef struct {
    long starts[2];
    index_t lines, length, chunks, chunk_length, inclusive, unused;
    Axes across, along;
} Plan;

typedef struct __attribute__((aligned(ELEMENT_ALIGNMENT))) { Element items[ITEMS]; } Elements;
typedef struct __attribute__((aligned(RESULT_ALIGNMENT))) { Result items[ITEMS]; } Results;

INLINE index_t offset_of(const Axes *axes, int operand, uindex_t flat) {
    index_t offset = 0;
    UNROLL for (int axis = 0; axis < MAX_RANK; axis++) {
        if (axis == MAX_RANK - 1 || axis == axes->rank - 1) return offset + (index_t)flat * axes->strides[operand][axis];
        const uindex_t outer = flat / (uindex_t)axes->sizes[axis];
        offset += (index_t)(flat - outer * axes->sizes[axis]) * axes->strides[operand][axis];
        flat = outer;
    }
    return offset;
}

INLINE bool is_whole_run(const Axes *along, int operand, uindex_t first, uindex_t stop) {
    return TEAM > 1 && along->rank == 1 && along->strides[operand][0] == 1 && first + ITEMS <= stop;
}

// Items past the end repeat the last element, so that all the loads can be under way at once.
INLINE Elements read(global const Element *x, const Axes *along, uindex_t first, uindex_t stop) {
    if (is_whole_run(along, 0, first, stop) && (size_t)(x + first) % ELEMENT_ALIGNMENT == 0)
        return *(global const Elements *)(x + first);
    Elements elements;
    EACH_ITEM elements.items[item] = x[offset_of(along, 0, min(first + item, stop - 1))];
    return elements;
}

INLINE void write(global Result *out, const Axes *along, uindex_t first, uindex_t stop, const Results results) {
    if (is_whole_run(along, 1, first, stop) && (size_t)(out + first) % RESULT_ALIGNMENT == 0)
        *(global Results *)(out + first) = results;
    else EACH_ITEM if (first + item < stop) out[offset_of(along, 1, first + item)] = results.items[item];
}

INLINE State absorb(State state, const Elements elements, uindex_t first, uindex_t stop, const Scalars scalars) {
    EACH_ITEM if (first + item < stop) state = combine(state, lift(elements.items[item], first + item, scalars), scalars);
    return state;
}

// Returns the states of the members before this one, combined, and sets `total` to those of all of them.
INLINE State team_prefix(local State *shared, State state, State *total, const Scalars scalars) {
#if TEAM > 1
    int side = 0;
    shared[MEMBER] = state;
    for (int reach = 1; reach < TEAM; reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (MEMBER >= reach) state = combine(shared[side + MEMBER - reach], state, scalars);
        side ^= TEAM;
        shared[side + MEMBER] = state;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    *total = shared[side + TEAM - 1];
    state = shared[side + max((int)MEMBER - 1, 0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return MEMBER ? state : identity();
#else
    *total = state;
    return identity();
#endif
}

kernel void fold(global const Element *restrict x, global Result *restrict out, global State *restrict partials,
                 const Plan plan, const Scalars scalars, const int partial) {
    local State shared[2 * TEAM];
    const uindex_t line = (uindex_t)TASK % plan.lines, chunk = (uindex_t)TASK / plan.lines;
    if (TEAM == 1 && chunk >= (partial || !REDUCTION ? plan.chunks : 1)) return;
    const uindex_t start = chunk * plan.chunk_length, stop = min(start + plan.chunk_length, (uindex_t)plan.length);
    x += plan.starts[0] + offset_of(&plan.across, 0, line);
    out += plan.starts[1] + offset_of(&plan.across, 1, line);

    State state = identity();
    const bool from_elements = partial || (!SCAN && plan.chunks == 1);
    for (uindex_t first = start + MEMBER * ITEMS; from_elements && first < stop; first += TEAM * ITEMS)
        state = absorb(state, read(x, &plan.along, first, stop), first, stop, scalars);
    for (uindex_t other = MEMBER; !from_elements && other < (SCAN ? chunk : plan.chunks); other += TEAM)
        state = combine(state, partials[other * plan.lines + line], scalars);
    team_prefix(shared, state, &state, scalars);
    if (partial && MEMBER == 0) partials[chunk * plan.lines + line] = state;

#if REDUCTION
    if (!partial && MEMBER == 0) *out = finish(state, (Element)0, scalars);
#else
    for (uindex_t base = start; base < (partial ? start : stop); base += TEAM * ITEMS) {
        const uindex_t first = base + MEMBER * ITEMS;
        const Elements elements = read(x, &plan.along, first, stop);
        Results results;
#if SCAN
        State running = state;
#if TEAM > 1
        State total;
        running = combine(state, team_prefix(shared, absorb(identity(), elements, first, stop, scalars), &total, scalars), scalars);
        state = combine(state, total, scalars);
#endif
        EACH_ITEM {
            const State next = combine(running, lift(elements.items[item], first + item, scalars), scalars);
            results.items[item] = finish(plan.inclusive ? next : running, elements.items[item], scalars);
            running = next;
        }
        if (TEAM == 1) state = running;
#else
        EACH_ITEM results.items[item] = finish(state, elements.items[item], scalars);
#endif
        write(out, &plan.along, first, stop, results);
    }
#endif
}
