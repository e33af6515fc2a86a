// The screen on an OpenCL device. It follows host_screen.py; the part before this defines truth().

kernel void fill(global uint *x, const uint first, const uint count) {
    if (get_global_id(0) < count) x[get_global_id(0)] = first + get_global_id(0);
}

double error_of(const double exact, const double have) {
    if (isnan(have) || isnan(exact)) return isnan(have) && isnan(exact) ? 0 : -2;
    const long bits = as_long(clamp(fabs(exact), 1.5 * TINY, LARGEST));
    const double unit = EPSILON * as_double((bits - 1) & (0x7FFL << 52));
    double error = fabs(clamp(have, -BEYOND, BEYOND) - exact) / unit;
    if (isinf(have) && have * exact > 0 && fabs(exact) >= BEYOND) error = 0;
    if ((bits << 12 == 0 || exact == 0 || isinf(exact)) && error != 0) return -1;
    return have == 0 && error <= 0.5 && signbit(have) != signbit(exact) ? -2 : error;
}

// A work-group takes one block.
kernel void screen(global const float *got, const ulong got_start, const uint first, const uint count, global int *counters,
                   global double *worst, global int *suspects, global float *results) {
    local int own[COUNTERS], places[GROUP];
    local double errors[GROUP];
    const uint block = get_group_id(0), member = get_local_id(0), start = block * BLOCK;
    got += got_start + start;
    suspects += block * MOST_SUSPECTS;
    results += block * (MOST_SUSPECTS + 2);
    for (int i = member; i < COUNTERS; i += GROUP) own[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    double largest = -1;
    int largest_at = 0, first_bin = 0, second_bin = 0;
    for (int i = member; i < min((uint)BLOCK, count - start); i += GROUP) {
        const double error = error_of(truth(as_float(first + start + i)), got[i]);
        if (error == -2) {
            atomic_inc(own + SPECIAL);
            atomic_max(own + SPECIAL_AT, i);
        } else if (error == -1 || fabs(error - 0.5) < MARGIN || fabs(error - BOUND) < MARGIN) {
            const int slot = atomic_inc(own + SUSPECTS);
            if (slot < MOST_SUSPECTS) suspects[slot] = i, results[slot] = got[i];
        } else {
            // Nearly every result is in one of the first two bins, where atomics would queue.
            if (error <= 0.25) first_bin++;
            else if (error < 0.5) second_bin++;
            else atomic_inc(own + (int)(error <= 4 ? ceil(error * 4) - 1 : 13 + ceil(log2(min(error, 2048.0)))));
            if (error > BOUND) atomic_inc(own + OVER_BOUND);
            if (error > largest) largest = error, largest_at = i;
        }
    }
    atomic_add(own, first_bin);
    atomic_add(own + 1, second_bin);
    errors[member] = largest, places[member] = largest_at;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member) return;

    for (int i = 1; i < GROUP; i++)
        if (errors[i] > largest || (errors[i] == largest && places[i] < largest_at)) largest = errors[i], largest_at = places[i];
    for (int i = 2; i < BINS; i++) own[MISROUNDED] += own[i];
    own[WORST_AT] = largest_at;
    for (int i = 0; i < COUNTERS; i++) counters[block * COUNTERS + i] = own[i];
    worst[block] = largest;
    results[MOST_SUSPECTS] = got[largest_at];
    results[MOST_SUSPECTS + 1] = got[own[SPECIAL_AT]];
}
