// A window over images, with a work-item for each result. The generated part before this defines Element, Weight, Sum
// and Result, with add_term() and finish().

// Axis 0 is the innermost, and the window spans axes 0 and 1. Strides count elements.
typedef struct {
    long starts[2 + WEIGHTED];
    index_t size, replicate, border_value, taps[2], weight_strides[2], sizes[4], x_strides[4], out_strides[4];
} Plan;

kernel void stencil(global const Element *restrict x,
#if WEIGHTED
                    global const Weight *restrict weights,
#endif
                    global Result *restrict out, const Plan plan, const Scalars scalars) {
    uindex_t flat = get_global_id(0);
    if (flat >= plan.size) return;
    x += plan.starts[0];
    out += plan.starts[1 + WEIGHTED];
    index_t at[4];
    UNROLL for (int axis = 0; axis < 4; axis++) {
        at[axis] = flat % (uindex_t)plan.sizes[axis];
        flat /= (uindex_t)plan.sizes[axis];
        out += at[axis] * plan.out_strides[axis];
        if (axis > 1) x += at[axis] * plan.x_strides[axis];
    }
    Sum total = 0;
    for (index_t i = 0; i < plan.taps[1]; i++) {
        const index_t row = at[1] + i - plan.taps[1] / 2, nearest_row = clamp(row, (index_t)0, plan.sizes[1] - 1);
        for (index_t j = 0; j < plan.taps[0]; j++) {
            const index_t column = at[0] + j - plan.taps[0] / 2, nearest = clamp(column, (index_t)0, plan.sizes[0] - 1);
            Element element = x[nearest_row * plan.x_strides[1] + nearest * plan.x_strides[0]];
            if (!plan.replicate && (row != nearest_row || column != nearest)) element = plan.border_value;
#if WEIGHTED
            const Weight weight = weights[plan.starts[1] + i * plan.weight_strides[1] + j * plan.weight_strides[0]];
#else
            const Weight weight = 0;
#endif
            total = add_term(total, element, weight);
        }
    }
    *out = finish(total, x[at[1] * plan.x_strides[1] + at[0] * plan.x_strides[0]], scalars);
}
