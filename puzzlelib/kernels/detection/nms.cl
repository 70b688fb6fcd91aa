// Greedy non-maximum suppression, in rounds of ROUND boxes from the best on. For a round, all work-items
// compare its boxes with the better ones. An overlap with a box that an earlier round kept settles the matter.
// Those within the round go into a bit mask, which one group then goes through, a word at a time.

#include "include/division.cl"

// A fused multiply-add would move an overlap across the threshold on some devices only.
#pragma OPENCL FP_CONTRACT OFF

#define WORD 32

typedef struct {
    int boxes, first, count;  // the last two are the round's
    Divisor groups;           // for each word
} Round;

// The boxes in their order, as a row for each coordinate. All start as kept.
KERNEL nms_arrange(TENSOR(T, boxes), TENSOR(long, labels), TENSOR(long, order), TENSOR(real, edges),
                   TENSOR(long, classes), TENSOR(int, kept), const int count) {
    const int i = get_global_id(0);
    if (i >= count) return;
    SEEK(boxes), SEEK(order), SEEK(edges), SEEK(classes), SEEK(kept);
    const long box = order[i];
    EACH(side, 4) edges[side * count + i] = GET(boxes + box * 4 + side);
    classes[i] = labels ? labels[labels_offset + box] : 0;
    kept[i] = 1;
}

INLINE realv shared_length(realv low, realv high, realv other_low, realv other_high) {
    const realv length = MIN(high, other_high) - MAX(low, other_low);
    return MAX(length, ZERO);
}

// Components are boxes of the round, and a work-item compares them with a word of better boxes. Bit b of
// mask[w][j] says that box w * WORD + b of the round would suppress its box j.
KERNEL nms_compare(TENSOR(real, edges), TENSOR(long, classes), TENSOR(int, kept), TENSOR(int, mask),
                   const real threshold, const Round r) {
    SEEK(edges), SEEK(classes), SEEK(kept), SEEK(mask);
    int word = GROUP_ID;
    const int j = (divmod(&word, r.groups) * GROUP + (int)get_local_id(0)) * VEC_SIZE, own = r.first + j;
    if (j >= r.count || word > own / WORD) return;
    const uint present = prefix_mask(r.count - j);
    const bool is_settled = word * WORD < r.first;
    realv box[4];
    EACH(side, 4) box[side] = LOAD(real, edges + side * r.boxes + own, 1, present);
    const realv area = (box[2] - box[0]) * (box[3] - box[1]);
    const VECTOR(long) label = READ(long, classes + own, 1, present);
    intv bits = 0;
    NO_UNROLL for (int bit = 0, i = word * WORD; bit < WORD && i < r.boxes; bit++, i++) {
        if (is_settled && !kept[i]) continue;
        realv other[4];
        EACH(side, 4) other[side] = (realv)(edges[side * r.boxes + i]);
        const realv shared = shared_length(box[0], box[2], other[0], other[2]) *
                             shared_length(box[1], box[3], other[1], other[3]);
        const intv rivals = CONVERT(int, label == classes[i]) & (own + COMPONENT > i);
        if (threshold >= 0 && !mask_where(rivals & CONVERT(int, shared > ZERO))) continue;
        const realv whole = (other[2] - other[0]) * (other[3] - other[1]) + area - shared;
        const intv loses = rivals & CONVERT(int, rounded_divide(shared, whole) > threshold);
        bits = loses ? bits | (int)(1u << bit) : bits;
    }
    if (is_settled) {
        for (uint lost = mask_where(bits != 0) & present; lost; lost &= lost - 1)
            atomic_and(kept + own + LOWEST_BIT(lost), 0);
    } else {
        WRITE(int, mask + (word - r.first / WORD) * r.count + j, 1, present, bits);
    }
}

// One group. Each work-item finds a word's survivors for itself, so that a word takes one barrier.
KERNEL nms_settle(TENSOR(int, mask), TENSOR(int, kept), const Round r) {
    // For each box, those of its own word that would suppress it. Its own bit says that it is lost already.
    __local uint threats[ROUND];
    const int member = get_local_id(0);
    const __global int *words = mask + mask_offset;
    __global int *own = kept + kept_offset + r.first;
    for (int j = member; j < r.count; j += GROUP)
        threats[j] = (uint)words[j / WORD * r.count + j] | (uint)(1 - own[j]) << j % WORD;
    for (int first = 0; first < r.count; first += WORD) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int length = MIN(WORD, r.count - first);
        uint survivors = 0;
        for (int bit = 0; bit < length; bit++) {
            const uint with_it = survivors | 1u << bit;
            survivors = threats[first + bit] & with_it ? survivors : with_it;
        }
        for (int j = member; j < r.count; j += GROUP) {
            if (j < first) continue;
            if (j < first + WORD) own[j] = survivors >> (j - first) & 1;
            else if (words[first / WORD * r.count + j] & survivors) threats[j] |= 1u << j % WORD;
        }
    }
}
