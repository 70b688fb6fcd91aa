// GPU: a product with at most FEW rows, or FEW_COLUMNS. The other operand, the weights, has a line for each
// column or row of the result. Each of its elements is used at once and never again, so nothing is staged.
//
// A segment of the work-group has LINES lines, and its members take turns along K, DEPTH elements each.
// Neighbouring work-items read neighbouring pieces of 16 bytes: they are the members of one segment if the
// weights are K-major, and else one member of neighbouring segments.

typedef struct {
    int line_stride, k_stride;
} few_rows_layout;

#include "gemm/core.cl"

#define PIECE (T_IS_NARROW ? 8 : 4)
#define WEIGHTS_K_MAJOR (FEW_COLUMNS ? A_K_MAJOR : B_K_MAJOR)
#define VECTORS (LINES / 4)
#define SUMS (FEW * VECTORS)

typedef struct {
    const __global T *first;
    int lines, line_stride, k_stride;
} Operand;

// Lines past the last repeat it, and their sums are dropped.
INLINE const __global T *element_at(Operand x, int line, int k) {
    return x.first + (MIN(line, x.lines - 1) * x.line_stride + k * x.k_stride);
}

INLINE bool is_aligned(const __global T *p, int stride, int elements) {
    return ((size_t)p / (T_IS_NARROW ? 2 : 4) | stride) % elements == 0;
}

#define COMPONENT_OF(v, i) ((i) == 0 ? (v).x : (i) == 1 ? (v).y : (i) == 2 ? (v).z : (v).w)

// Element i of a piece, for a constant i.
INLINE float element_of(uint4 piece, const int i) {
#if T_IS_NARROW
    // Taken word by word, LLVM would cut the piece's load up.
    const ushort4 four = i < 4 ? as_ushort8(piece).lo : as_ushort8(piece).hi;
    const ushort bits = COMPONENT_OF(four, i % 4);
    return CAT(WIDEN_, T)(bits);
#else
    return as_float(COMPONENT_OF(piece, i));
#endif
}

INLINE uint4 load_piece(const __global T *p) { return *(const __global uint4 *)p; }

// Element j of the `count` from p on, which are aligned to their size or to a piece. The calls share loads.
INLINE float load_among(const __global T *p, const int j, const int count) {
    if (count < PIECE) return element_of(as_uint2(*(const __global ulong *)p).xyxy, j);
    return element_of(load_piece(p + j / PIECE * PIECE), j % PIECE);
}

#define PIECES (LINES * DEPTH / PIECE)
#define WEIGHT(line, j) (WEIGHTS_K_MAJOR ? element_of(pieces[line], j) : element_of(pieces[j], line))
#define FOUR_WEIGHTS(at, j) (realv)(WEIGHT(at, j), WEIGHT(at + 1, j), WEIGHT(at + 2, j), WEIGHT(at + 3, j))

// From k on, as long as DEPTH elements are left. Returns where it stopped.
INLINE int multiply_pieces(realv *sum, Operand few, Operand weights, int k, int end, int step,
                           const bool few_is_wide) {
    // Of each of the few rows. More would leave too few work-items their registers.
    const int at_once = MIN(DEPTH, (few_is_wide ? 32 : 16) / FEW);
    NO_UNROLL for (; k <= end - DEPTH; k += step) {
        uint4 pieces[PIECES];
        EACH(i, PIECES) pieces[i] = load_piece(WEIGHTS_K_MAJOR ? element_at(weights, i, 0) + k
                                                               : weights.first + (k + i) * weights.k_stride);
        NO_UNROLL for (int done = 0; done < DEPTH; done += at_once) {
            EACH(i, FEW) EACH(j, at_once) {
                const float factor = few_is_wide ? load_among(element_at(few, i, 0) + k + done, j, at_once)
                                                 : GET(element_at(few, i, k + done + j));
                EACH(v, VECTORS) sum[i * VECTORS + v] += factor * FOUR_WEIGHTS(4 * v, j);
            }
            // Shifts keep the indices constant.
            EACH(i, PIECES) {
                if (WEIGHTS_K_MAJOR) pieces[i] = 2 * at_once < PIECE ? pieces[i].yzwx : pieces[i].zwxy;
                else if (i + at_once < PIECES) pieces[i] = pieces[i + at_once];
            }
        }
    }
    return k;
}

INLINE void multiply_elements(realv *sum, Operand few, Operand weights, int k) {
    realv four[VECTORS];
#define ELEMENT(line) GET(element_at(weights, 4 * v + line, k))
    EACH(v, VECTORS) four[v] = (realv)(ELEMENT(0), ELEMENT(1), ELEMENT(2), ELEMENT(3));
    EACH(i, FEW) {
        const float factor = GET(element_at(few, i, k));
        EACH(v, VECTORS) sum[i * VECTORS + v] += factor * four[v];
    }
}

// The order of the additions follows from the strides, and not from where the operands happen to start.
INLINE void multiply_share(realv *sum, Operand few, Operand weights, Task task, int member, int members) {
    const int ld = WEIGHTS_K_MAJOR ? weights.line_stride : weights.k_stride;
    const int run = WEIGHTS_K_MAJOR && ld % PIECE ? 1 : DEPTH, step = members * run;
    const int end = task.k_end - task.k, few_piece = MIN(DEPTH, PIECE);
    few.first += task.k * few.k_stride, weights.first += task.k * weights.k_stride;
    int k = member * run;
    if (is_aligned(weights.first, ld, PIECE) && (WEIGHTS_K_MAJOR || weights.lines >= LINES)) {
        if (few.k_stride == 1 && is_aligned(few.first, few.line_stride, few_piece))
            k = multiply_pieces(sum, few, weights, k, end, step, true);
        else k = multiply_pieces(sum, few, weights, k, end, step, false);
    }
    NO_UNROLL for (; k < end; k += step)
        NO_UNROLL for (int j = k; j < MIN(k + run, end); j++) multiply_elements(sum, few, weights, j);
}

KERNEL few_rows(TENSOR(T, a), TENSOR(T, b), EPILOGUE_PARAMETERS, const Product product) {
    __local realv shared[MIN(SUMS, 2)][GROUP];
    const Problem *problem = &product.problem;
    const Task task = find_task(problem, GROUP_ID);
    const int segment_bits = 31 - clz((FEW_COLUMNS ? problem->tile_m : problem->tile_n) / LINES);
    const int id = get_local_id(0), segments = 1 << segment_bits, members = GROUP >> segment_bits;
    const int member = WEIGHTS_K_MAJOR ? id & (members - 1) : id >> segment_bits;
    const int segment = WEIGHTS_K_MAJOR ? id >> (31 - clz(members)) : id & (segments - 1);

    a += a_offset + task.a_start, b += b_offset + task.b_start;
#define LEFT {a, problem->m, product.a.line_stride, product.a.k_stride}
#define RIGHT {b, problem->n, product.b.line_stride, product.b.k_stride}
#if FEW_COLUMNS
    Operand few = RIGHT, weights = LEFT;
#else
    Operand few = LEFT, weights = RIGHT;
#endif
    const int first_line = (FEW_COLUMNS ? task.row : task.column) + segment * LINES;
    weights.lines -= first_line;
    realv sum[SUMS];
    EACH(s, SUMS) sum[s] = ZERO;
    if (weights.lines > 0) {
        weights.first += first_line * weights.line_stride;
        multiply_share(sum, few, weights, task, member, members);
    }

    // Member s keeps sum s, so that all are stored at once.
    realv own = ZERO;
    NO_UNROLL for (int s = 0; s < (FEW == 1 ? SUMS : few.lines * VECTORS); s++) {
        realv total = sum[0];
        GROUP_SUM(realv, total, members, WEIGHTS_K_MAJOR ? 1 : segments, shared[s & 1]);
        if (member == s) own = total;
        EACH(i, SUMS - 1) sum[i] = sum[i + 1];
    }
    const int index = member / VECTORS, within = member % VECTORS * 4;
    const uint mask = prefix_mask(weights.lines - within);
    if (index >= few.lines || !mask) return;

    const int line = first_line + within;
    const int row = FEW_COLUMNS ? line : index, column = FEW_COLUMNS ? index : line;
    if (problem->splits.value > 1) {
        const int pitch = 4 * problem->partial_vectors;
        __global real *partial = (__global real *)partial_at(partials + partials_offset, problem, task);
        partial += (row - task.row) * pitch + (column - task.column);
        STORE(real, partial, FEW_COLUMNS ? pitch : 1, mask, own);
        return;
    }
    const Destination destination = product.destination;
    const Epilogue epilogue = EPILOGUE_OF(task.batch);
    if (FEW_COLUMNS)
        emit(&epilogue, own, column_bias(&epilogue, column, 1).xxxx, row, column, epilogue.row_stride, mask);
    else emit(&epilogue, own, column_bias(&epilogue, column, mask), row, column, 1, mask);
}
