// What the kernels of a product of matrices share. The generated part before this defines Left, Right, Sum and Narrow,
// with widen_left(), widen_right() and narrow().
//
// The terms may be split into parts, whose sums go to a stack of their own for join_parts to add.

typedef struct { long lines, line_stride, term_stride, result_stride; } Factor;

// Strides count elements. The stack's axes go from the innermost.
typedef struct {
    long starts[3];
    Factor left, right;
    long terms, parts, part_terms, part_stride, narrows, work, team, along_terms;
    long rank, sizes[MOST_RANK], strides[3][MOST_RANK];
} Plan;

// One part of one matrix of the stack.
typedef struct { long left, right, out, terms; } Part;

INLINE Part part_at(const Plan *plan, ulong number) {
    const long index = number % plan->parts, first = index * plan->part_terms;
    Part part = {
        plan->starts[0] + first * plan->left.term_stride, plan->starts[1] + first * plan->right.term_stride,
        plan->starts[2] + index * plan->part_stride, min(plan->part_terms, plan->terms - first),
    };
    number /= plan->parts;
    EACH(axis, MOST_RANK) if (axis < plan->rank) {
        const long position = number % plan->sizes[axis];
        number /= plan->sizes[axis];
        part.left += position * plan->strides[0][axis];
        part.right += position * plan->strides[1][axis];
        part.out += position * plan->strides[2][axis];
    }
    return part;
}

// One kernel serves results of the operands' dtype and of the accumulator's.
OFTEN_USED void store(global Sum *out, long at, Sum sum, bool narrows) {
    Narrow result;
    narrow(sum, &result, (Scalars){0});
    if (narrows) ((global Narrow *)out)[at] = result;
    else out[at] = sum;
}

// The parts lie `work` apart, each as matrices × rows × columns without gaps.
kernel void join_parts(global const Sum *restrict sums, global Sum *restrict out, const Plan plan) {
    const ulong number = get_group_id(0) * (ulong)get_local_size(0) + get_local_id(0);
    if (number >= plan.work) return;
    Sum total = 0;
    for (long part = 0; part < plan.parts; part++) total += sums[part * plan.work + number];
    const ulong row = number / plan.right.lines, column = number % plan.right.lines;
    const long matrix = part_at(&plan, row / plan.left.lines * plan.parts).out;
    store(out, matrix + row % plan.left.lines * plan.left.result_stride + column * plan.right.result_stride, total, plan.narrows);
}
