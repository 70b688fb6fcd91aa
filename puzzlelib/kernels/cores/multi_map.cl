// An element-wise expression on many Tensors, for multi_tensor.cl. A slot's first Tensor takes the result.
// The host defines:
//   INPUTS(X)  X(number, storage type, pointer, whether it has a single element) for each column that is read
//   APPLY      the result, from the inputs' values and from COMMON_NUMBER(i) and MEMBER_NUMBER(i)
//   COMMON     the numbers that are the same for all members

typedef struct {
    real at[COMMON];
} Common;

#define COMMON_NUMBER(i) ((realv)(common.at[i]))
#define MEMBER_NUMBER(i) ((realv)(chunk.entry->number[i]))

#define DECLARE(i, type, pointer, is_single) realv value##i = is_single ? SINGLE(type, pointer) : ZERO;
#define GET_ALL(i, type, pointer, is_single) \
    if (!is_single) value##i = LOAD(type, pointer + at, 1, FULL_MASK);
#define GET_PART(i, type, pointer, is_single) if (!is_single) value##i = LOAD(type, pointer + at, 1, mask);

KERNEL map_many(const Common common, MANY_TENSORS) {
    FIND_CHUNK;
    INPUTS(DECLARE)
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        // One branch for all loads, so that a GPU has them in flight together.
        if (GPU && mask == FULL_MASK) {
            INPUTS(GET_ALL)
        } else {
            INPUTS(GET_PART)
        }
        STORE(T, chunk.own + at, 1, mask, APPLY);
    }
}
