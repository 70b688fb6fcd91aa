// GPU: a step's product by matrix instructions. A job is one split of one part, and takes a sub-group. No
// operand is used twice there, so fragments come straight from global memory.
//
// An instruction needs only that A and B agree on which k a word holds. So a lane loads whole chunks, and
// makes the two fragments of NARROW_K values of k from their words as they come.

#include "include/matrix.cl"

#define WAVES (GROUP / MATRIX_LANES)
#define MOST_JOBS MAX(WAVES, 2 * MAX_GATES)
#define CHUNKS (FRAGMENT_WORDS / 2)  // of A and of B, that a lane has of one step
#define STEPS MIN(4, 8 / CHUNKS)     // that it loads before it waits

#ifdef NVIDIA_MATRIX
#define LINE_OF(c) (LANE / 4 + 8 * (c))
#define CHUNK_OF(c) (LANE % 4)
#else
#define LINE_OF(c) (LANE % 16)
#define CHUNK_OF(c) ((LANE / 16 * CHUNKS + (c)) % 4)
#endif

INLINE Fragment fragment_of(const uint4 *chunks, const bool is_b, const int which) {
#if defined(NVIDIA_MATRIX)
    const uint4 words = which ? (uint4)(chunks[0].hi, chunks[1].hi) : (uint4)(chunks[0].lo, chunks[1].lo);
    return is_b ? words : words.xzyw;
#elif CHUNKS == 4
    return (Fragment)(chunks[2 * which], chunks[2 * which + 1]);
#elif CHUNKS == 2
    return chunks[which];
#else
    return which ? chunks[0].hi : chunks[0].lo;
#endif
}

#ifdef MATRIX_STAND_IN
#define ALWAYS_MULTIPLIES 1
#endif

typedef struct {
    __local float *sums;  // [job][row][unit]
    __local uint *exchange;
} Tile;

#define DECLARE_TILE(name)                       \
    __local float name##_jobs[MOST_JOBS * 256];  \
    DECLARE_EXCHANGE(name##_exchange);           \
    const Tile name = {name##_jobs, name##_exchange}

// All sub-groups take the same turns, with zeros where they have no work, since a stand-in has barriers.
// PoCL miscompiles those that may be skipped, so there is always a turn.
INLINE void multiply(Tile tile, Product own, Product other, Rows rows, int gates, int hidden,
                     Divisor k_splits) {
    const int jobs = (other.panels ? 2 * gates : gates) * k_splits.value;
    const int steps = CEIL_DIV(hidden, NARROW_K);
    const int alignment = MIN(alignment_of(own.rows, hidden), alignment_of(other.rows, hidden));
    const int at_once = alignment > 1 ? STEPS : 1;
    int first_job = 0;
    do {
        const int job = first_job + WAVE;
        int number = job;
        const int split = divmod(&number, k_splits);
        const Product part = part_of(own, other, number, gates, hidden, rows);
        const __global uint4 *panel = (const __global uint4 *)part.panels;
        const int end = part.rows ? steps : 0;
        float bias[MATRIX_SUMS];
        EACH(i, MATRIX_SUMS) bias[i] = 0;
        if (part.panels && split == 0)
            EACH(i, MATRIX_SUMS) bias[i] = part.panels[BIAS_ROW(hidden) * TILE_UNITS + SUM_COLUMN(i)];

        Sums sums = 0;
        int first = 0;
        do {
            uint4 a[STEPS][CHUNKS], b[STEPS][CHUNKS];
#define STEP(j) (first + (j) * k_splits.value + split)
#define CHUNK(j, c) (4 * STEP(j) + (int)CHUNK_OF(c))
#define EACH_CHUNK(j, c, count) EACH(j, STEPS) if (j < (count) && STEP(j) < end) EACH(c, CHUNKS)
#define ROW(c) (part.rows + row_offset(rows, LINE_OF(c), 0))
            EACH(j, STEPS) EACH(c, CHUNKS) a[j][c] = b[j][c] = 0;
            EACH_CHUNK(j, c, at_once) b[j][c] = panel[CHUNK(j, c) * TILE_UNITS + LINE_OF(c)];
            WITH_WIDTH(alignment, EACH_CHUNK(j, c, width > 1 ? STEPS : 1)
                                      a[j][c] = load_chunk(ROW(c), 8 * CHUNK(j, c), hidden, width))
            EACH_FRAGMENT(i, 2 * STEPS) {
                const Fragment left = fragment_of(a[i / 2], false, i % 2);
                sums = multiply_fragments(left, fragment_of(b[i / 2], true, i % 2), sums, tile.exchange);
            }
        } while ((first += at_once * k_splits.value) < steps);
        float each[MATRIX_SUMS];
        CAT(vstore, MATRIX_SUMS)(sums, 0, each);
        if (part.panels)
            EACH(i, MATRIX_SUMS) tile.sums[job * 256 + SUM_ROW(i) * 16 + SUM_COLUMN(i)] = each[i] + bias[i];
    } while ((first_job += WAVES) < jobs);
}

INLINE real tile_sum(Tile tile, int part, int row, int unit, Divisor k_splits) {
    return sum_of_splits(tile.sums + part * k_splits.value * 256 + row * 16 + unit, 256, k_splits);
}
