// Runs: vectors of RUN neighbouring elements. The generated part before this defines Sum and its vector, Sums.

#define EACH(index, count) UNROLL for (int index = 0; index < (count); index++)
// Sums that a work-item keeps for several rows must stay in registers, on a CPU too.
#define EACH_ROW(index) _Pragma("unroll") for (int index = 0; index < ROWS_EACH; index++)
#define JOINED(first, second) first##second
#define WITH_WIDTH(name, width) JOINED(name, width)
#define LOAD_RUN WITH_WIDTH(vload, RUN)
#define STORE_RUN WITH_WIDTH(vstore, RUN)

typedef union { Sums all; Sum each[RUN]; } Lanes;

// Defines NAME(first, step, count), which reads a run of TYPE, `step` apart, as Sums. Lanes past `count` are zero,
// and nothing is read for them. WIDEN converts a vector. A GPU loads one at once only if it is known to be aligned.
#define RUN_READER(NAME, TYPE, WIDEN) \
    OFTEN_USED TYPE##s NAME##_apart(global const TYPE *first, long step, long count) { \
        union { TYPE##s all; TYPE each[RUN]; } stored; \
        EACH(lane, RUN) stored.each[lane] = lane < count ? first[lane * step] : 0; \
        return stored.all; \
    } \
    INLINE Sums NAME(global const TYPE *first, long step, long count) { \
        TYPE##s stored; \
        if (step != 1 || count < RUN) stored = NAME##_apart(first, step, count); \
        else if (ON_GPU && (uintptr_t)first % sizeof(stored) == 0) stored = *(global const TYPE##s *)first; \
        else stored = LOAD_RUN(0, first); \
        Sums run; \
        WIDEN(stored, &run, (Scalars){0}); \
        return run; \
    }

INLINE Sum sum_of_lanes(Sums run) {
#if RUN == 8
    return ((run.s0 + run.s4) + (run.s1 + run.s5)) + ((run.s2 + run.s6) + (run.s3 + run.s7));
#else
    return (run.s0 + run.s2) + (run.s1 + run.s3);
#endif
}
