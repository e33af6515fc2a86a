// A product of matrices in tiles. A work-group takes DEPTH terms of its rows and columns at a time. While it
// multiplies one slice in local memory, the loads of the next are under way.

#define DEPTH 8
#define TILE_ROWS (SIDE * ROWS_EACH)
#define TILE_COLUMNS (SIDE * COLUMNS_EACH)
#define LEFT_LOADS (TILE_ROWS * DEPTH / GROUP)
#define RIGHT_LOADS (TILE_COLUMNS * DEPTH / GROUP)

typedef struct __attribute__((aligned(16))) { Sum items[4]; } Four;

// One element of a slice that a work-item loads: where it lies, its term, and its place among the slice's Sums.
typedef struct { long at; int depth, place; } Load;

// Neighbouring work-items load neighbouring memory. Past the last line it is loaded again, and those sums are dropped.
// A work-item owns every SIDE-th line, so that stores are coalesced, and finds four of them side by side.
INLINE Load load_at(Factor factor, long first_line, int lines, int number) {
    const bool along_terms = abs(factor.term_stride) <= abs(factor.line_stride);
    const int line = along_terms ? number / DEPTH : number % lines, depth = along_terms ? number % DEPTH : number / lines;
    const long at = min(first_line + line, factor.lines - 1) * factor.line_stride + depth * factor.term_stride;
    const int four = depth * (lines / 4 + 1) + line / (4 * SIDE) * SIDE + line % SIDE;
    return (Load){at, depth, four * 4 + line / SIDE % 4};
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void multiply(
    global const Left *restrict left, global const Right *restrict right, global Sum *restrict out, const Plan plan
) {
    local Four left_slice[DEPTH * (TILE_ROWS / 4 + 1)], right_slice[DEPTH * (TILE_COLUMNS / 4 + 1)];
    const int item = get_local_id(0), item_row = item / SIDE, item_column = item % SIDE;
    const ulong down = (plan.left.lines - 1) / TILE_ROWS + 1, across = (plan.right.lines - 1) / TILE_COLUMNS + 1;
    const ulong tile = get_group_id(0);
    const long first_row = tile % down * TILE_ROWS, first_column = tile / down % across * TILE_COLUMNS;
    const Part part = part_at(&plan, tile / down / across);

    Load left_loads[LEFT_LOADS], right_loads[RIGHT_LOADS];
    EACH(i, LEFT_LOADS) left_loads[i] = load_at(plan.left, first_row, TILE_ROWS, item + i * GROUP);
    EACH(j, RIGHT_LOADS) right_loads[j] = load_at(plan.right, first_column, TILE_COLUMNS, item + j * GROUP);
    left += part.left;
    right += part.right;

    Sum sums[ROWS_EACH][COLUMNS_EACH], next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
    EACH(i, ROWS_EACH) EACH(j, COLUMNS_EACH) sums[i][j] = 0;
    for (long first = 0; first < part.terms + DEPTH; first += DEPTH) {
        const int terms = min(part.terms - first, (long)DEPTH);
        EACH(i, LEFT_LOADS) {
            next_left[i] = 0;
            if (left_loads[i].depth < terms) widen_left(left[first * plan.left.term_stride + left_loads[i].at], &next_left[i], (Scalars){0});
        }
        EACH(j, RIGHT_LOADS) {
            next_right[j] = 0;
            if (right_loads[j].depth < terms) widen_right(right[first * plan.right.term_stride + right_loads[j].at], &next_right[j], (Scalars){0});
        }
        if (first) EACH(depth, DEPTH) {
            Four rows[ROWS_EACH / 4], columns[COLUMNS_EACH / 4];
            EACH(i, ROWS_EACH / 4) rows[i] = left_slice[depth * (TILE_ROWS / 4 + 1) + i * SIDE + item_row];
            EACH(j, COLUMNS_EACH / 4) columns[j] = right_slice[depth * (TILE_COLUMNS / 4 + 1) + j * SIDE + item_column];
            EACH(i, ROWS_EACH) EACH(j, COLUMNS_EACH) sums[i][j] += rows[i / 4].items[i % 4] * columns[j / 4].items[j % 4];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, LEFT_LOADS) left_slice[left_loads[i].place / 4].items[left_loads[i].place % 4] = next_left[i];
        EACH(j, RIGHT_LOADS) right_slice[right_loads[j].place / 4].items[right_loads[j].place % 4] = next_right[j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH(i, ROWS_EACH) EACH(j, COLUMNS_EACH) {
        const long row = first_row + i * SIDE + item_row, column = first_column + j * SIDE + item_column;
        const long at = part.out + row * plan.left.result_stride + column * plan.right.result_stride;
        if (row < plan.left.lines && column < plan.right.lines) store(out, at, sums[i][j], plan.narrows);
    }
}
