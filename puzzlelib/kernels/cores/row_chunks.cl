// GPU: rows.cl for rows of any length. A segment goes through its row in chunks, each of which fills its
// cache, so a row of one chunk stays in registers.

#include "cores/rows.cl"

#define CHUNKS(rows, s) ((((rows).length - 1) >> (s).bits) / (MAX_CACHED * VEC_SIZE) + 1)

// A work-item's part of a chunk: its first element, as a column and as an offset in the Tensor, and how many
// elements the row has from there on. Its vector j lies j * STEP further.
typedef struct {
    int column, offset, left;
} Chunk;

#define STEP(s) (VEC_SIZE << (s).bits)

INLINE Chunk find_chunk(Row row, Segment s, int number) {
    const int column = number * MAX_CACHED * STEP(s) + s.rank * VEC_SIZE;
    return (Chunk){column, row.start + column, row.length - column};
}

// Which components of vector j are in the row, to select with.
INLINE realintv is_inside(Chunk chunk, Segment s, int j) {
    return CONVERT(realint, COMPONENT < chunk.left - j * STEP(s));
}

#define BITS_half ushort
#define BITS_bf16 ushort
#define BITS_float float
#define BITS_double double
#define WIDEN_float(bits) (bits)
#define WIDEN_double(bits) (bits)
// Whether all vectors are aligned, and wholly inside the row or outside it.
#define IS_WHOLE(p, chunk) (((size_t)(p) / sizeof(*(p)) | (chunk).left) % 4 == 0)

// Defines name(to, p, chunk, s, outside), which fills a cache from p, with `outside` past the row's end.
// All loads are on their way before the first is converted, and each takes a whole vector if it can.
#define DEFINE_LOAD_CHUNK(name, type)                                                                     \
    INLINE void name(realv *to, const __global type *p, Chunk chunk, Segment s, real outside) {           \
        typedef CAT(BITS_, type) Bits;                                                                    \
        typedef VECTOR(CAT(BITS_, type)) FourBits;                                                        \
        const __global Bits *from = (const __global Bits *)p + chunk.offset;                              \
        FourBits bits[MAX_CACHED];                                                                        \
        EACH(j, MAX_CACHED) bits[j] = 0;                                                                  \
        if (IS_WHOLE(from, chunk)) {                                                                      \
            EACH(j, MAX_CACHED)                                                                           \
                if (j * STEP(s) < chunk.left) bits[j] = *(const __global FourBits *)(from + j * STEP(s)); \
        } else {                                                                                          \
            EACH(j, MAX_CACHED) {                                                                         \
                const __global Bits *at = from + j * STEP(s);                                             \
                const int left = chunk.left - j * STEP(s);                                                \
                bits[j] = (FourBits)(left > 0 ? at[0] : 0, left > 1 ? at[1] : 0, left > 2 ? at[2] : 0,    \
                                     left > 3 ? at[3] : 0);                                               \
            }                                                                                             \
        }                                                                                                 \
        EACH(j, MAX_CACHED) {                                                                             \
            const Bits x = bits[j].x, y = bits[j].y, z = bits[j].z, w = bits[j].w;                        \
            const realv wide = (realv)((real)CAT(WIDEN_, type)(x), (real)CAT(WIDEN_, type)(y),            \
                                       (real)CAT(WIDEN_, type)(z), (real)CAT(WIDEN_, type)(w));           \
            to[j] = is_inside(chunk, s, j) ? wide : outside;                                              \
        }                                                                                                 \
    }

DEFINE_LOAD_CHUNK(load_chunk, T)

// NVIDIA's compiler makes four stores of a vstore4.
#define STORE_WHOLE_half(p, v) vstore_half4(v, 0, p)
#define STORE_WHOLE_bf16(p, v) (*(__global ushort4 *)(p) = convert_ushort4(bf16_bits(v) >> 16))
#define STORE_WHOLE_float(p, v) (*(__global realv *)(p) = (v))
#define STORE_WHOLE_double STORE_WHOLE_float

INLINE void store_vector(__global T *p, Chunk chunk, Segment s, int j, realv value) {
    __global T *to = p + chunk.offset + j * STEP(s);
    const int left = chunk.left - j * STEP(s);
    if (left <= 0) return;
    if (IS_WHOLE((__global CAT(BITS_, T) *)p + chunk.offset, chunk)) CAT(STORE_WHOLE_, T)(to, value);
    else STORE(T, to, 1, prefix_mask(left), value);
}
