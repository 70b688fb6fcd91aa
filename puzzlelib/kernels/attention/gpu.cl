// What the GPU's schedules of flash attention, items.cl and fragments.cl, have in common. A group runs one
// task.

#include "include/collectives.cl"

// Compilers would hoist every address that follows from this out of the loops, and run out of registers.
// Mesa takes no assembly, so to it the id seems to depend on `first`, the first of the inner rows at hand.
INLINE uint opaque_id(int first) {
    uint id = get_local_id(0) + (first & UNSEEN_ZERO);
#ifdef __AMDGCN__
    __asm__ volatile("" : "+v"(id));
#elif defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
    __asm__ volatile("" : "+r"(id));
#endif
    return id % GROUP;
}

// It is computed by now. AMD's compiler would put that off, and keep all its terms in registers meanwhile.
#ifdef __AMDGCN__
#define SETTLE(value) __asm__ volatile("" : "+v"(value))
#else
#define SETTLE(value) (void)0
#endif

// exp(x) for x <= 0. AMD's and NVIDIA's instructions are within 2 units in the last place, but for
// subnormals.
INLINE float power_of_two(float x) {
#if defined(__AMDGCN__) && __clang_major__ >= 17
    return __builtin_amdgcn_exp2f(x);
#elif defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
    float power;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
#else
    return exp2(x);
#endif
}

INLINE realv weight_of(realv x) {
    if (REAL_BYTES == 8) return decay(x);
    real each[VEC_SIZE];
    VSTORE(x, each);
    EACH(i, VEC_SIZE) each[i] = power_of_two(each[i] * M_LOG2E_F);
    return VLOAD(each);
}

// What the work-items of a group prepare for each other about a tile.
typedef struct {
    real statistics[3][STEP];     // of the inner queries, in the backward pass
    int kept[BLOCK * STEP / 16];  // by dropout: [key / 16][query], with a bit for each key
} __attribute__((aligned(16))) Notes;

INLINE void draw_dropout(__local Notes *notes, const Problem *problem, Task task, int first) {
    const int queries = task.keys_outer ? STEP : BLOCK;
    const int first_key = task.keys_outer ? task.first : first;
    const int first_query = task.keys_outer ? first : task.first;
    NO_UNROLL for (int at = opaque_id(first); at < BLOCK * STEP / 16; at += GROUP) {
        int bits = 0;
        NO_UNROLL for (int done = 0; done < 4; done += VEC_SIZE) {
            const intv quad = done + COMPONENT, query = (intv)(first_query + at % queries);
            int each[VEC_SIZE];
            VSTORE(draw_quad(problem, task, first_key / 4 + at / queries * 4 + quad, query) << 4 * quad,
                   each);
            EACH(i, VEC_SIZE) bits |= each[i];
        }
        notes->kept[at] = bits;
    }
}

// `inner` + `distance` is a row of the tile, and the two do not carry into the next 16.
INLINE intv is_kept(const __local Notes *notes, bool keys_outer, uint inner, const uint distance,
                    uint outer) {
    if (keys_outer)
        return (intv)((notes->kept + outer / 16 * STEP + inner)[distance] >> outer % 16) >> COMPONENT & 1;
    const intv bits = VLOAD(notes->kept + inner / 16 * BLOCK + outer + distance / 16 * BLOCK);
    return bits >> (int)(inner % 16) & 1 << distance % 16;
}
#define IS_KEPT(i, v) is_kept(worker->notes, task.keys_outer, FIRST_INNER, INNER_DISTANCE(i), OUTER(v))

#define EXPECT_STATISTIC(which, from, count) \
    worker->statistics[which] = (from)[MIN((int)(get_local_id(0) % STEP), (count) - 1)]
#define STATISTIC(which, from, i, count) (worker->notes->statistics[which] + FIRST_INNER)[INNER_DISTANCE(i)]

INLINE void take_notes(__local Notes *notes, const real *statistics, const Problem *problem, Task task,
                       int first) {
    if (task.keys_outer && get_local_id(0) < STEP)
        EACH(which, 3) notes->statistics[which][get_local_id(0)] = statistics[which];
    if (problem->dropout.threshold) draw_dropout(notes, problem, task, first);
}

typedef realv *Array;
#define EACH_VECTOR(v) EACH(v, VECTORS)
#define EACH_ROW(i, count) EACH(i, OWN_ROWS)
#define TILE(name) realv name[OWN_ROWS * VECTORS]
#define ACCUMULATOR(name, columns)     \
    realv name[OWN_COLUMNS * VECTORS]; \
    EACH(c, OWN_COLUMNS * VECTORS) name[c] = ZERO
#define rescale(sums, columns, v, factor) EACH(c, OWN_COLUMNS) sums[AT(c, v)] *= (factor)

#define DEFINE_OVER_INNER(name, combine, members, spacing)                                 \
    INLINE realv name(const Worker *worker, realv value) {                                 \
        GROUP_ALL_REDUCE(realv, PLAIN, combine, value, members, spacing, worker->reduced); \
        release_shared(members, spacing);                                                  \
        return value;                                                                      \
    }
#define GREATER fmax
