// The segmented sum. Each entry names a row of the source by its position, and a row of the result by its
// key. Equal keys are adjacent, and form a segment.
//
// So that a long segment is no long loop, `sum_chunks` first adds up each aligned chunk of FAN entries that
// lies within one segment, then each such chunk of FAN chunks, and so on. `sum_segments` covers a segment
// with the largest chunks that fit: under 2 * FAN steps a level. Each source row is read once, and the keys
// alone fix the order.
//
// REDUCTION may put a product, a maximum or a minimum in the place of the sum. START is its identity.

#include "cores/tasks.cl"

#define SUM_OF(a, b) ((a) + (b))
#define PROD_OF(a, b) ((a) * (b))
#define MAX_OF(a, b) ((((a) > (b)) | IS_NAN(a)) ? (a) : (b))
#define MIN_OF(a, b) ((((a) < (b)) | IS_NAN(a)) ? (a) : (b))

INLINE realv reduced(realv a, realv b) { return REDUCTION(a, b); }

#define FAN (1 << FAN_BITS)
#define SPAN(level) (1 << FAN_BITS * (level))  // the entries of a chunk; those of level 0 are single entries

typedef struct {
    int entries, destinations;
    int levels;      // whose sums are there
    int adds;        // to what the result holds
    Divisor shares;  // the entries for each row of the source
    Divisor plane;   // the rows of the result that `sum_into_planes` stores as one image
    Rows rows;
} Segments;

typedef struct {
    const __global int *keys, *positions;
    const __global T *source;
    const __global real *weights;
    __global real *sums;  // a row for each chunk, level after level
} Terms;

#define TERM_PARAMETERS \
    TENSOR(int, keys), TENSOR(int, positions), TENSOR(T, source), TENSOR(real, weights), TENSOR(real, sums)
#define TERMS                                                                                               \
    {keys + keys_offset, positions + positions_offset, source + source_offset, weights + weights_offset,    \
     sums + sums_offset}
#define EACH_VECTOR(v, column) UNROLL EACH_TASK_VECTOR(s->rows, v, column, first)
#define MASK_AT(column) prefix_mask(s->rows.width - (column))

INLINE __global real *sum_of_chunk(const Terms *t, const Segments *s, int level, int entry) {
    long row = entry >> FAN_BITS * level;
    for (int lower = 1; lower < level; lower++) row += s->entries >> FAN_BITS * lower;
    return t->sums + row * s->rows.width;
}

// Adds the chunk of `level` that starts at `entry`.
INLINE void add_chunk(realv *sum, const Terms *t, const Segments *s, int level, int entry, int first) {
    if (level == 0) {
        const int position = t->positions ? t->positions[entry] : entry;
        const real weight = t->weights ? t->weights[position] : 1;
        const __global T *row = t->source + quotient(position, s->shares) * s->rows.width;
        EACH_VECTOR(v, column) {
            const realv term = LOAD(T, row + column, 1, MASK_AT(column));
            sum[v] = REDUCTION(sum[v], weight * term);
        }
        if (!GPU && t->positions && entry + 4 < s->entries) {
            row = t->source + quotient(t->positions[entry + 4], s->shares) * s->rows.width;
            EACH_VECTOR(v, column) PREFETCH(row + column);
        }
    } else {
        const __global real *row = sum_of_chunk(t, s, level, entry);
        EACH_VECTOR(v, column) sum[v] = reduced(sum[v], LOAD(real, row + column, 1, MASK_AT(column)));
    }
}

// Whether a chunk of `level` starts at `entry`, whose key this is, and lies within its segment.
INLINE bool chunk_fits(const Terms *t, const Segments *s, int level, int entry, int key) {
    const int span = SPAN(level);
    return (entry & (span - 1)) == 0 && span <= s->entries - entry && t->keys[entry + span - 1] == key;
}

INLINE bool starts_segment(const __global int *keys, const Segments *s, int entry, int key) {
    return (uint)key < s->destinations && (entry == 0 || keys[entry - 1] != key);
}

// The sum of the segment of `key`, which starts at `entry` unless that is negative.
INLINE void sum_segment(realv *sum, const Terms *t, const Segments *s, int entry, int key, int first) {
    EACH(v, TASK_VECTORS) sum[v] = START;
    for (bool more = entry >= 0; more; more = entry < s->entries && t->keys[entry] == key) {
        int level = 0;
        while (level < s->levels && chunk_fits(t, s, level + 1, entry, key)) level++;
        add_chunk(sum, t, s, level, entry, first);
        entry += SPAN(level);
    }
}

// Makes the sums of the next level.
KERNEL sum_chunks(TERM_PARAMETERS, const Segments segments) {
    const Terms t = TERMS;
    const Segments *s = &segments;
    EACH_TASK(task, s->rows.tasks) {
        int first;
        const int entry = find_row(&s->rows, task, &first) * SPAN(s->levels + 1), key = t.keys[entry];
        if ((uint)key >= s->destinations || !chunk_fits(&t, s, s->levels + 1, entry, key)) continue;
        realv sum[TASK_VECTORS];
        EACH(v, TASK_VECTORS) sum[v] = START;
        NO_UNROLL for (int i = 0; i < FAN; i++)
            add_chunk(sum, &t, s, s->levels, entry + i * SPAN(s->levels), first);
        __global real *row = sum_of_chunk(&t, s, s->levels + 1, entry);
        EACH_VECTOR(v, column) STORE(real, row + column, 1, MASK_AT(column), sum[v]);
    }
}

// Notes the first entry of each segment under its key.
KERNEL find_segments(TENSOR(int, keys), TENSOR(int, starts), const Segments s) {
    SEEK(keys), SEEK(starts);
    EACH_TASK(entry, s.entries) {
        const int key = keys[entry];
        if (starts_segment(keys, &s, entry, key)) starts[key] = entry;
    }
}

#if TILE
// Stores the result as [image][column][pixel]. Neighbouring work-items take a tile of TILE rows and columns,
// so that both their loads and their stores come in runs of that length.
KERNEL sum_into_planes(TERM_PARAMETERS, TENSOR(int, starts), TENSOR(T, result), const Segments segments) {
    const Terms t = TERMS;
    const Segments *s = &segments;
    const int across = TILE / VEC_SIZE, plane = s->plane.value;
    EACH_TASK(task, s->rows.tasks) {
        int first;
        const int key = find_row(&s->rows, task / (TILE * across), &first) * TILE + task / across % TILE;
        first += task % across * VEC_SIZE;
        if (key >= s->destinations || first >= s->rows.width) continue;
        realv sum[TASK_VECTORS];
        sum_segment(sum, &t, s, starts[starts_offset + key], key, first);
        int image = key;
        const int pixel = divmod(&image, s->plane);
        __global T *out = result + result_offset + image * s->rows.width * plane + pixel;
        EACH_VECTOR(v, column) STORE(T, out + column * plane, plane, MASK_AT(column), sum[v]);
    }
}
#else
// With `starts`, there are tasks for each row of the result. Without, the result is zero already, and there
// are tasks for each entry.
KERNEL sum_segments(TERM_PARAMETERS, TENSOR(int, starts), TENSOR(T, result), const Segments segments) {
    const Terms t = TERMS;
    const Segments *s = &segments;
    EACH_TASK(task, s->rows.tasks) {
        int first;
        const int row = find_row(&s->rows, task, &first), key = starts ? row : t.keys[row];
        if (!starts && !starts_segment(t.keys, s, row, key)) continue;
        const int entry = starts ? starts[starts_offset + row] : row;
        if (s->adds && entry < 0) continue;
        realv sum[TASK_VECTORS];
        sum_segment(sum, &t, s, entry, key, first);
        __global T *out = result + result_offset + key * s->rows.width;
        EACH_VECTOR(v, column) {
            if (s->adds) sum[v] = reduced(sum[v], LOAD(T, out + column, 1, MASK_AT(column)));
            STORE(T, out + column, 1, MASK_AT(column), sum[v]);
            PREFETCH(out + column + 512);
        }
    }
}
#endif
