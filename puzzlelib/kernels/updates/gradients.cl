// The norm of many gradients, and clipping and clearing them, for multi_tensor.cl.

#include "include/collectives.cl"

enum { SCALE_PLACES };

// Sums, or for the norm of infinite order maxima, in which NaN beats every number.
#define MERGED(a, b) (order == INFINITY ? ((((a) > (b)) | IS_NAN(a)) ? (a) : (b)) : (a) + (b))

INLINE realv raised(realv x, real order) {
    if (order == 2) return x * x;
    if (order == 1 || order == INFINITY) return fabs(x);
    return exp(order * log(fabs(x)));
}

// Work-item 0 gets the result. Every work-item of the group must call it.
INLINE real merge_group(realv vector, real order, __local real *shared) {
    real each[VEC_SIZE];
    VSTORE(vector, each);
    real result = each[0];
    UNROLL for (int i = 1; i < VEC_SIZE; i++) result = MERGED(result, each[i]);
    GROUP_REDUCE(real, PLAIN, MERGED, result, GROUP, 1, shared);
    return result;
}

// A partial result for each chunk, from `first` on. A loss scale goes before the power, which could overflow.
KERNEL norm_chunks(TENSOR(real, partials), TENSOR(float, scaling), const real order, const int first,
                   MANY_TENSORS) {
    __local real shared[GROUP];
    const real unscale = scaling ? 1 / *GUARDED(scaling + scaling_offset + SCALE) : 1;
    FIND_CHUNK;
    realv sum = ZERO;
    EACH_VECTOR(at, chunk.size) {
        const realv term = raised(unscale * LOAD(T, chunk.own + at, 1, prefix_mask(chunk.size - at)), order);
        sum = MERGED(sum, term);
    }
    const real partial = merge_group(sum, order, shared);
    if (get_local_id(0) == 0) partials[partials_offset + first + get_group_id(0)] = partial;
}

// One group is enough: there is one partial result for thousands of elements.
INLINE void finish(__global real *norm, __global real *partials, int count, real order,
                   __local real *shared) {
    realv sum = ZERO;
    EACH_VECTOR(at, count) {
        const realv term = LOAD(real, partials + at, 1, prefix_mask(count - at));
        sum = MERGED(sum, term);
    }
    const real total = merge_group(sum, order, shared);
    if (get_local_id(0) == 0) {
        *norm = order == 2 ? sqrt(total) : order == INFINITY ? total : pow(total, 1 / order);
    }
}

KERNEL norm_finish(TENSOR(real, partials), TENSOR(real, norm), const real order, const int count) {
    __local real shared[GROUP];
    finish(norm + norm_offset, partials + partials_offset, count, order, shared);
}

#if SHARED
// A group for each Tensor, whose norm is its shared operand.
KERNEL norm_finish_each(TENSOR(real, norms), TENSOR(real, partials), const real order, MANY_TENSORS) {
    __local real shared[GROUP];
    __constant Entry *entry = table + entries.first + get_group_id(0);
    partials += partials_offset + entry->first_group;
    finish(norms + entry->offset[1], partials, CEIL_DIV(entry->size, CHUNK), order, shared);
}
#endif

// With a norm, scales the gradients so that it becomes `limit` at most. Without, clamps them to ±limit.
KERNEL clip(TENSOR(real, norm), const real limit, MANY_TENSORS) {
    const real factor = norm ? limit / (*GUARDED(norm + norm_offset) + (real)1 / 1000000) : 0;
    if (factor >= 1) return;
    FIND_CHUNK;
    EACH_VECTOR(at, chunk.size) {
        const uint mask = prefix_mask(chunk.size - at);
        const realv x = LOAD(T, chunk.own + at, 1, mask), bound = (realv)(limit);
        STORE(T, chunk.own + at, 1, mask, norm ? x * factor : x > bound ? bound : x < -bound ? -bound : x);
    }
}

KERNEL clear(MANY_TENSORS) {
    FIND_CHUNK;
    EACH_VECTOR(at, chunk.size) STORE(T, chunk.own + at, 1, prefix_mask(chunk.size - at), ZERO);
}
