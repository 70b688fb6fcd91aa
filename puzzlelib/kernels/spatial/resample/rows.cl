// Resampling with small windows: components are neighbouring pixels of a row that is written. The columns
// that they need are loaded as full vectors and reduced along y and z. Each component then picks its own from
// those. A work-item writes STRIP vectors of a row.

#define PLANES ROW_PLANES

typedef struct {
    Divisor strips;   // of a row
    int rows, run;    // of all blocks of planes, and of one work-item
    int items;
    int rows_repeat;  // whether neighbouring rows may be equal
} Tiling;

// Component i is component index[i] of v, if there is one.
INLINE realv pick(realv v, intv index) {
#if REAL_BYTES == 4 && VEC_SIZE == 16 && defined(__AVX512F__)
    return __builtin_ia32_permvarsf512(v, index);
#elif REAL_BYTES == 4 && VEC_SIZE == 8 && defined(__AVX2__)
    return __builtin_ia32_permvarsf256(v, index);
#else
    real each[VEC_SIZE];
    VSTORE(v, each);
    EACH(i, VEC_SIZE) v = CONVERT(realint, index == i) ? (realv)(each[i]) : v;
    return v;
#endif
}

INLINE realintv pick_int(realintv v, intv index) {
    return REINTERPRET(realint, pick(REINTERPRET(real, v), index));
}

INLINE int last_component(intv v) {
    int each[VEC_SIZE];
    VSTORE(v, each);
    return each[VEC_SIZE - 1];
}

// The components of a row that is read, from `column` on, as far as they are needed. Full loads suit a CPU.
#define MASK_TO_READ(r, span, column) \
    prefix_mask((GPU ? last_component((span).end) : (r)->from[0].value) - (column))
#define EACH_VECTOR_OF(span, column) \
    for (int column = (span).begin.s0; column < last_component((span).end); column += VEC_SIZE)

// Steps each component through the part of its span in the vector at `column`, until `tap >= stop`.
#define EACH_TAP(span, column, tap, stop)                                                                 \
    for (intv tap = MAX((span).begin, (intv)(column)), stop = MIN((span).end, (intv)(column + VEC_SIZE)); \
         mask_where(tap < stop); tap += 1)

// A row that is written, in a block of planes.
typedef struct {
    int block, z, y;
    Range along_z, along_y;
} Row;

#if MAXIMUM && BACKWARD

// Adds up the gradients of those windows over a pixel that chose it.
INLINE void combine(const __global T *dy, const __global int *chosen, const Rule *r, const Grid *g, Row row,
                    intv x, Span span, State *result) {
    const realintv pixel = CONVERT(realint, (row.z * r->to[1].value + row.y) * r->to[0].value + x);
    EACH_PLANE(c) result[c].value = ZERO;
    for (int z = row.along_z.begin; z < row.along_z.end; z++) {
        for (int y = row.along_y.begin; y < row.along_y.end; y++) {
            EACH_VECTOR_OF(span, column) {
                const uint mask = MASK_TO_READ(r, span, column);
                State windows[PLANES];
                EACH_PLANE(c) {
                    const int at = PLANE(r, row.block, c) * r->from_pixels +
                                   (z * r->from[1].value + y) * r->from[0].value + column;
                    windows[c].value = LOAD(T, dy + at, 1, mask);
                    windows[c].pixel = CONVERT(realint, READ(int, chosen + at, 1, mask));
                }
                EACH_TAP(span, column, tap, stop) EACH_PLANE(c) {
                    const realintv won =
                        CONVERT(realint, tap < stop) & (pick_int(windows[c].pixel, tap - column) == pixel);
                    result[c].value += won ? pick(windows[c].value, tap - column) : ZERO;
                }
            }
        }
    }
}

#else

INLINE void combine(const __global T *from, const __global int *unused, const Rule *r, const Grid *g, Row row,
                    intv x, Span span, State *result) {
    const int corner = (row.along_z.begin * r->from[1].value + row.along_y.begin) * r->from[0].value;
    EACH_PLANE(c) set_state(&result[c], start(corner + span.begin));
    EACH_VECTOR_OF(span, column) {
        const uint mask = MASK_TO_READ(r, span, column);
        State columns[PLANES];
        EACH_PLANE(c) set_state(&columns[c], start(corner + column + COMPONENT));
        for (int z = row.along_z.begin; z < row.along_z.end; z++) {
            const realv weight_z = weight_of(r, g, 2, (intv)(row.z), (intv)(z));
            for (int y = row.along_y.begin; y < row.along_y.end; y++) {
                const realv weight = weight_z * weight_of(r, g, 1, (intv)(row.y), (intv)(y));
                const int pixel = (z * r->from[1].value + y) * r->from[0].value + column;
                EACH_PLANE(c) {
                    const realv value =
                        LOAD(T, from + PLANE(r, row.block, c) * r->from_pixels + pixel, 1, mask);
                    set_state(&columns[c], take(columns[c], value, weight, pixel + COMPONENT));
                }
            }
        }
        EACH_TAP(span, column, tap, stop) {
            const realv weight = weight_of(r, g, 0, x, tap);
            const realintv active = CONVERT(realint, tap < stop);
            EACH_PLANE(c) {
                // A weight of 0 would not keep out an infinity.
                const realv value = active ? weight * pick(columns[c].value, tap - column) : NOTHING;
                const realintv pixel = active ? pick_int(columns[c].pixel, tap - column) : result[c].pixel;
                set_state(&result[c], merge(result[c], (State){value, pixel}));
            }
        }
    }
    if (AVERAGES) {
        const realv count = CONVERT(real, LENGTH(span) * (LENGTH(row.along_y) * LENGTH(row.along_z)));
        EACH_PLANE(c) result[c].value /= count;
    }
}

#endif

// How many rows from this one on, and at most `most`, read the same pixels.
INLINE int equal_rows(const Rule *r, const Grid *g, Row row, int most) {
    int count = 1;
    for (; count < most; count++) {
        const Range next = range_of(r, g, 1, row.y + count);
        if (next.begin != row.along_y.begin || next.end != row.along_y.end) break;
    }
    return count;
}

#define EACH_IN_STRIP(v, x) for (int v = 0, x = first_x; v < STRIP && x < width; v++, x += VEC_SIZE)

KERNEL resample_rows(TENSOR(T, from), TENSOR(T, to), TENSOR(int, chosen), TENSOR(real, unused), const Grid g,
                     const Rule r, const Tiling t) {
    int item = get_global_id(0);
    if (item >= t.items) return;
    SEEK(from), SEEK(to), SEEK(chosen);
    const int width = r.to[0].value, first_x = divmod(&item, t.strips) * STRIP * VEC_SIZE;
    Span spans[STRIP];
    EACH_IN_STRIP(v, x) set_span(&spans[v], span_of(&r, &g, 0, MIN(x + COMPONENT, (intv)(width - 1))));

    const int end = MIN((item + 1) * t.run, t.rows);
    for (int number = item * t.run, copies; number < end; number += copies) {
        Row row = {.block = number};
        row.y = divmod(&row.block, r.to[1]);
        row.z = divmod(&row.block, r.to[2]);
        set_range(&row.along_y, range_of(&r, &g, 1, row.y));
        set_range(&row.along_z, range_of(&r, &g, 2, row.z));
        copies = t.rows_repeat ? equal_rows(&r, &g, row, MIN(end - number, r.to[1].value - row.y)) : 1;
        EACH_IN_STRIP(v, x) {
            State result[PLANES];
            combine(from, chosen, &r, &g, row, x + COMPONENT, spans[v], result);
            for (int copy = 0; copy < copies; copy++) EACH_PLANE(c) {
                const int at = PLANE(&r, row.block, c) * r.to_pixels +
                    (row.z * r.to[1].value + row.y + copy) * width + x;
                if (MAXIMUM && BACKWARD) STORE(T, to + at, 1, prefix_mask(width - x), result[c].value);
                else put(to, chosen, at, 1, prefix_mask(width - x), result[c]);
            }
        }
    }
}
