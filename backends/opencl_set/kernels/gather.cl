// A gather. The generated part before this defines result_at(), which computes and stores one result from the value
// that each line has there, and lists the operands as PARAMETERS and ARGUMENTS.
//
// A work-item takes a run of up to RUN results along the innermost axis.

typedef struct { long starts[OPERAND_COUNT], units, runs, columns, outer_rank, numbers_at; } Plan;

// `table` has the start and then the innermost step of each line. After those, each outer axis from the innermost has
// its size and the step of each line.
kernel void gather(PARAMETERS, const Plan plan, global const long *restrict table) {
    if (get_global_id(0) >= plan.units) return;
    uindex_t row = (uindex_t)get_global_id(0) / (uindex_t)plan.runs;
    const long first = (get_global_id(0) - row * plan.runs) * RUN;
    long lines[LINE_COUNT];
    UNROLL for (int line = 0; line < LINE_COUNT; line++) lines[line] = table[line] + first * table[LINE_COUNT + line];
    for (int axis = 0; axis < plan.outer_rank; axis++) {
        global const long *record = table + 2 * LINE_COUNT + axis * (1 + LINE_COUNT);
        const uindex_t rest = row / (uindex_t)record[0];
        const long position = row - rest * (uindex_t)record[0];
        UNROLL for (int line = 0; line < LINE_COUNT; line++) lines[line] += position * record[1 + line];
        row = rest;
    }
    for (int column = 0; column < RUN && first + column < plan.columns; column++) {
        result_at(ARGUMENTS, LINES_AT_COLUMN, table + plan.numbers_at);
    }
}
