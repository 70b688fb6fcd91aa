// Flash attention on the GEMM core's outer products. Each work-item has a vector of 4 outer rows, and of
// those OWN_ROWS rows of a tile and OWN_COLUMNS columns of an accumulator, in fours. The operands of a
// product pass through local memory in panels of DEPTH words along K, and the next is fetched while this one
// is multiplied. Tiles are square.
//
// Every function here that uses `shared` ends with a barrier, so the next finds it free.

#include "gemm/outer_product.cl"

#if NATIVE  // on a CPU only tests run this schedule, and their time goes to compiling it
#undef EACH_K
#define EACH_K(k, depth, sums) NO_UNROLL for (int k = 0; k < (depth); k++)
#endif

#define DEPTH 16
#define ITEMS_ACROSS (BLOCK / 4)
#define ITEMS_DOWN (GROUP / ITEMS_ACROSS)
#define OWN_ROWS (BLOCK / ITEMS_DOWN)
#define OWN_COLUMNS (WIDTH / ITEMS_DOWN)
#define VECTORS 1
#define ACROSS ((int)(worker->id % ITEMS_ACROSS))
#define DOWN ((int)(worker->id / ITEMS_ACROSS))
#define PLACE_OF(i, down) (((i) / 4 * ITEMS_DOWN + (down)) * 4 + (i) % 4)

#define AT(i, v) (i)
#define OUTER(v) (ACROSS * 4)
#define FIRST_INNER (DOWN * 4)
#define INNER_DISTANCE(i) PLACE_OF(i, 0)
#define IS_LEADER (DOWN == 0)

// Above 128 registers GCN has one wavefront on each SIMD, and its compiler would take a few more than that.
#if defined(__AMDGCN__) && (defined(__GFX8__) || defined(__gfx900__) || defined(__gfx906__)) \
    && WIDTH == 64 && BLOCK == 64
#undef KERNEL
#define KERNEL __attribute__((amdgpu_waves_per_eu(2))) KERNEL_OF(GROUP)
#endif

#define PITCH (BLOCK / 4 + 1)  // in vectors, padded against bank conflicts
#define PANEL_VECTORS (DEPTH * WIDTH / 4)
#define QUAD_DEPTH (4 * ITEMS_DOWN / PACKED)  // the words of K that four rows of each work-item make

typedef struct {
    __local wordv *shared;
    __local realv *reduced;
    __local Notes *notes;
    int column;
    uint id;
    real statistics[3];
} Worker;

// The forward pass hands a tile on a part at a time, and the backward pass also all of it, transposed.
#define DECLARE_SHARED(keys_outer)                                                                 \
    __local wordv shared[MAX(2 * DEPTH * PITCH,                                                    \
                             PANEL_VECTORS + (keys_outer ? BLOCK / PACKED : QUAD_DEPTH) * PITCH)]; \
    __local Notes notes
#define BEGIN_WORK \
    Worker own = {shared, (__local realv *)shared, &notes, task.column, opaque_id(task.first)}, *worker = &own

// Outer rows are read again for each tile, from the cache. Kept in local memory, they would leave no room
// for a second group on the same unit.
typedef Rows Outer;
typedef Rows Inner;
#define LOAD_OUTER(name, rows) const Outer name = rows
#define expect_inner(worker, which, rows) (void)0
#define inner_rows(worker, which, rows) (rows)

// The barriers of the products come before the notes are read, and after.
INLINE void begin_block(Worker *worker, const Problem *problem, Task task, int first, int count) {
    worker->id = opaque_id(first);
    take_notes(worker->notes, worker->statistics, problem, task, first);
}

#define ROW_FETCHES (4 * BLOCK / GROUP)

INLINE void store_transposed(__local word *to, Piece piece) {
    word words[4];
#if PACKED == 2
    split_8(words, piece);
#else
    widen_4(words, piece);
#endif
    EACH(w, 4) to[4 * w * PITCH] = words[w];
}

INLINE void multiply(const Worker *worker, Array tile, Outer outer, Inner inner) {
    __local wordv *outer_panel = worker->shared, *inner_panel = outer_panel + DEPTH * PITCH;
    // 32 neighbours take two pieces of 16 rows, and write to different banks.
#define ROW_OF(id) ((id) / 2 % 16 + (id) / 64 * 16)
#define PIECE_OF(id) ((id) % 2 + (id) / 32 % 2 * 2)
    const uint row = ROW_OF(worker->id), piece = PIECE_OF(worker->id);
    Piece outer_next[ROW_FETCHES], inner_next[ROW_FETCHES];
#define FETCH_ROWS(side, k) side##_next[f] = \
    fetch_piece(side, row + f * (GROUP / 4), k + piece * PIECE, is_wide)
#define FETCH_BOTH(k)                                     \
    EITHER_WIDTH(are_aligned(outer) & are_aligned(inner), \
                 EACH(f, ROW_FETCHES) (FETCH_ROWS(outer, k), FETCH_ROWS(inner, k)))
    FETCH_BOTH(0)
    EACH(i, OWN_ROWS) tile[i] = ZERO;
    NO_UNROLL for (int column = 0;;) {
        // The columns past the last become 0 on both sides, since 0 times infinity is NaN.
        const bool is_ragged = column + 4 * PIECE > inner.columns;
        if (PACKED == 2 && is_ragged) EACH(f, ROW_FETCHES) {
            const int left = inner.columns - column - piece * PIECE;
            outer_next[f] = cut_off(outer_next[f], left), inner_next[f] = cut_off(inner_next[f], left);
        }
        EACH(f, ROW_FETCHES) {
            const uint at = 16 * piece * PITCH + row + f * (GROUP / 4);
            store_transposed((__local word *)outer_panel + at, outer_next[f]);
            store_transposed((__local word *)inner_panel + at, inner_next[f]);
        }
        // In float32, the same in registers would lengthen every step by 5%.
        if (PACKED == 1 && is_ragged) NO_UNROLL for (int i = 0; i < 4 * ROW_FETCHES; i += 1 + UNSEEN_ZERO) {
            const uint id = opaque_id(column), k = PIECE_OF(id) * 4 + i % 4;
            __local word *own = (__local word *)(outer_panel + k * PITCH) + ROW_OF(id) + i / 4 * (GROUP / 4);
            if (column + (int)k >= inner.columns) own[0] = own[4 * DEPTH * PITCH] = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((column += 4 * PIECE) < inner.columns) FETCH_BOTH(column)
        EACH_K(k, DEPTH, 4 * OWN_ROWS) {
            const wordv four = (outer_panel + ACROSS)[k * PITCH];
            add_outer_product(tile, inner_panel + DOWN + k * PITCH, OWN_ROWS / 4, ITEMS_DOWN, &four, 1);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (column >= inner.columns) break;
    }
}

#if PACKED == 2
#include "include/pairs.cl"
INLINE wordv word_of(const realv *k) {
    return (wordv)(narrow_pair(k[0].x, k[1].x), narrow_pair(k[0].y, k[1].y), narrow_pair(k[0].z, k[1].z),
                   narrow_pair(k[0].w, k[1].w));
}
#else
#define word_of(k) (*(k))
#endif

INLINE realv component_of_each(const realv *four, int i) {
#define OF_EACH(c) (realv)(four[0].c, four[1].c, four[2].c, four[3].c)
    return i < 2 ? (i == 0 ? OF_EACH(x) : OF_EACH(y)) : i == 2 ? OF_EACH(z) : OF_EACH(w);
}

#define SLOTS (WIDTH / PIECE)  // work-items along a row of a panel
#define PANEL_FETCHES CEIL_DIV(DEPTH * SLOTS, GROUP)

// sums += transposed `rows` · tile. If `transposed`, `rows` are outer rows, the components of `sums` are
// inner rows, and neighbouring work-items have neighbouring columns.
INLINE void sum_rows(const Worker *worker, Array sums, Array tile, Rows rows, const bool transposed) {
    __local wordv *panel = worker->shared, *factors = panel + PANEL_VECTORS;
    const uint id = worker->id, slot = id % SLOTS, top = id / SLOTS;
    const int across = transposed ? id / ITEMS_DOWN : ACROSS, down = transposed ? id % ITEMS_DOWN : DOWN;
    Piece next[PANEL_FETCHES][PACKED];
#define FETCH_PANEL(depth)                                                                              \
    EITHER_WIDTH(are_aligned(rows), EACH(f, PANEL_FETCHES) EACH(p, PACKED) next[f][p] = fetch_piece(    \
        rows, (depth + top + f * (GROUP / SLOTS)) * PACKED + p, worker->column + slot * PIECE, is_wide))
    FETCH_PANEL(0)
    if (transposed) EACH(quad, OWN_ROWS / 4) {
        realv turned[4];
        EACH(i, 4) turned[i] = component_of_each(tile + 4 * quad, i);
        EACH(w, 4 / PACKED)
            factors[(ACROSS * (4 / PACKED) + w) * PITCH + quad * ITEMS_DOWN + DOWN] =
                word_of(turned + w * PACKED);
    }
    NO_UNROLL for (uint depth = 0;;) {
        if (!transposed) EACH(quad, OWN_ROWS / 4) if (depth == quad * QUAD_DEPTH) EACH(w, 4 / PACKED)
            factors[(DOWN * (4 / PACKED) + w) * PITCH + ACROSS] = word_of(tile + 4 * quad + w * PACKED);
        EACH(f, PANEL_FETCHES) if (GROUP <= DEPTH * SLOTS || top < DEPTH) {
            word words[PIECE];
#if PACKED == 2
            pair_8(words, next[f][0], next[f][1]);
#else
            widen_4(words, next[f][0]);
#endif
            EACH(p, PACKED) panel[(id + f * GROUP) * PACKED + p] =
                (wordv)(words[4 * p], words[4 * p + 1], words[4 * p + 2], words[4 * p + 3]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const __local wordv *own = factors + (transposed ? depth : depth % QUAD_DEPTH) * PITCH + across;
        if ((int)(depth += DEPTH) * PACKED < rows.count) FETCH_PANEL(depth)
        EACH_K(k, DEPTH, 4 * OWN_COLUMNS) {
            const wordv four = own[k * PITCH];
            add_outer_product(sums, panel + down + k * (WIDTH / 4), OWN_COLUMNS / 4, ITEMS_DOWN, &four, 1);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((int)depth * PACKED >= rows.count) break;
    }
}
#define accumulate(worker, sums, tile, inner) sum_rows(worker, sums, tile, inner, false)

// Where it cannot be told that 16 bytes are aligned, they move as elements.
#if defined(__AMDGCN__) || defined(RUSTICL)
#define ARE_VECTORS(at, pitch) true
#define VECTOR_AT(p) VLOAD(p)
#define SET_VECTOR(p, v) VSTORE(v, p)
#else
#define ARE_VECTORS(at, pitch) (((size_t)(at) / sizeof(real) | (pitch)) % 4 == 0)
#define VECTOR_AT(p) (*(__global realv *)(p))
#define SET_VECTOR(p, v) (VECTOR_AT(p) = (v))
#endif

// An element is always the same work-item's, so adding to it needs no barrier.
INLINE void add_to_inner(const Worker *worker, __global real *out, int pitch, int count, bool adds,
                         real scale, Array tile, Rows outer) {
    ACCUMULATOR(sums, outer.columns);
    sum_rows(worker, sums, tile, outer, true);
    const int top = worker->id / ITEMS_DOWN * 4, left = worker->column + worker->id % ITEMS_DOWN * 4;
    EACH(quad, OWN_COLUMNS / 4) {
        const int column = left + 4 * quad * ITEMS_DOWN;
        if (IN_PIECES && ARE_VECTORS(out, pitch)) {
            realv before[4];
            EACH(i, 4) before[i] = ZERO;
            if (adds) EACH(i, 4)
                before[i] = VECTOR_AT(out +
                    (MIN(top + i, count - 1) * pitch + MIN(column, outer.columns - 4)));
            EACH(i, 4) if (top + i < count && column < outer.columns)
                SET_VECTOR(out + ((top + i) * pitch + column),
                           before[i] + scale * component_of_each(sums + 4 * quad, i));
        } else NO_UNROLL for (int i = 0; i < 4 && top + i < count; i += 1 + UNSEEN_ZERO) {
            __global real *at = out + ((top + i) * pitch + column);
            const uint valid = prefix_mask(outer.columns - column);
            const realv before = LOAD(real, at, 1, adds ? valid : 0);
            STORE(real, at, 1, valid, before + scale * component_of_each(sums + 4 * quad, i));
        }
    }
}

DEFINE_OVER_INNER(max_over_inner, fmax, ITEMS_DOWN, ITEMS_ACROSS)
DEFINE_OVER_INNER(sum_over_inner, PLUS, ITEMS_DOWN, ITEMS_ACROSS)

INLINE void store_accumulator(const Worker *worker, Rows rows, Array sums) {
    NO_UNROLL for (int i = 0; i < 4 && OUTER(0) + i < rows.count; i += 1 + UNSEEN_ZERO)
        EACH(quad, OWN_COLUMNS / 4) {
            const int column = worker->column + PLACE_OF(4 * quad, DOWN);
            STORE(T, rows.at + ((OUTER(0) + i) * rows.pitch + column), 1, prefix_mask(rows.columns - column),
                  component_of_each(sums + 4 * quad, i));
        }
}
