// Reductions and scans within a work-group. Each is a statement that every work-item of the group must reach,
// and that replaces the variable `value`. On the CPU schedule a group is one work-item, and `value` stays.
//
//   GROUP_REDUCE(type, FIELDS, combine, value, members, spacing, shared)
//       The first member gets the result, and the others get rubbish. A barrier for each doubling of
//       `members`, and the least arithmetic: for costly operators.
//   GROUP_ALL_REDUCE(type, FIELDS, combine, value, members, spacing, shared)
//       Every member gets the result. One barrier up to 16 members, and two beyond: for cheap operators.
//   GROUP_SUM(type, value, members, spacing, shared)
//       The same for the sum of scalars or vectors.
//   GROUP_SCAN(type, FIELDS, combine, value, total, members, spacing, shared)
//       The inclusive scan. Every member also gets the last one's result, in the variable `total`.
//
// members, spacing  Each segment of `members` work-items, whose local ids are `spacing` apart, has its own
//                   result. Both are powers of two, and the same for all. The whole group is (GROUP, 1).
// combine(a, b)     A function or macro, which may use the caller's variables. `a` is of the earlier members.
// FIELDS            PLAIN for a scalar or vector. A struct lists its fields, since Mesa loses whole copies:
//                   #define PAIR_FIELDS(X, a, b) X(a.first, b.first); EACH(i, 2) X(a.rest[i], b.rest[i]);
// shared            A __local array with a `type` for each work-item, which may still be read afterwards.
//                   Before it is written again, pass a barrier or call release_shared(members, spacing).
//                   Calls that alternate between two arrays need neither, nor does a scan after a scan.
//
// Neighbours are combined first, then neighbouring pairs, and so on. Levels within a sub-group use shuffles
// where the device has them, and then need no barrier. The order is the same either way.

#ifndef COLLECTIVES_INCLUDED
#define COLLECTIVES_INCLUDED

#include "include/shuffles.cl"

#define PLAIN(X, a, b) X(a, b);
#define PLUS(a, b) ((a) + (b))
#define GROUP_SUM(type, value, members, spacing, shared) \
    GROUP_ALL_REDUCE(type, PLAIN, PLUS, value, members, spacing, shared)

#if GPU
#define SET_COMBINED(type, FIELDS, combine, to, a, b) \
    {                                                 \
        const type both_ = combine(a, b);             \
        COPY_FIELDS(FIELDS, to, both_)                \
    }

#ifdef STAND_IN_SHUFFLES
// PoCL takes minutes to compile many barriers that may be skipped. So the stand-in passes all of its own.
#define WHILE_SHUFFLING(condition) NO_UNROLL for (int level_ = 1; level_ <= SUB_GROUP; level_ <<= 1)
#define NEEDS_SHARED(span) true
#else
#define WHILE_SHUFFLING(condition) while (SUB_GROUP > 1 && (condition))
#define NEEDS_SHARED(span) (SUB_GROUP == 1 || (span) > SUB_GROUP)
#endif

INLINE void release_shared(int members, int spacing) {
    if (NEEDS_SHARED(members * spacing)) barrier(CLK_LOCAL_MEM_FENCE);
}

// In local ids: a segment's span, this member's distance from the first, and the distance of the next level.
#define FIND_SEGMENT(members, spacing)                                                                  \
    const int id_ = get_local_id(0), span_ = (members) * (spacing), place_ = id_ & (span_ - (spacing)); \
    int distance_ = (spacing);

// A butterfly. Only `for_all` do the upper lanes mind the order.
#define REDUCE_LANES(type, FIELDS, combine, value, shared, for_all)                               \
    WHILE_SHUFFLING(distance_ < MIN(span_, SUB_GROUP)) {                                          \
        type other_;                                                                              \
        SHUFFLE_XOR(FIELDS, other_, value, distance_, shared)                                     \
        if (distance_ >= MIN(span_, SUB_GROUP)) continue;                                         \
        if (for_all && id_ & distance_) SET_COMBINED(type, FIELDS, combine, value, other_, value) \
        else SET_COMBINED(type, FIELDS, combine, value, value, other_)                            \
        distance_ <<= 1;                                                                          \
    }

// Each member writes once, at the level at which it drops out, so one barrier a level is enough.
#define GROUP_REDUCE(type, FIELDS, combine, value, members, spacing, shared)    \
    do {                                                                        \
        FIND_SEGMENT(members, spacing)                                          \
        REDUCE_LANES(type, FIELDS, combine, value, shared, false)               \
        for (; distance_ < span_; distance_ <<= 1) {                            \
            const int within_ = place_ & (2 * distance_ - 1);                   \
            if (within_ == distance_) COPY_FIELDS(FIELDS, (shared)[id_], value) \
            barrier(CLK_LOCAL_MEM_FENCE);                                       \
            if (within_ == 0) {                                                 \
                type other_;                                                    \
                COPY_FIELDS(FIELDS, other_, (shared)[id_ + distance_])          \
                SET_COMBINED(type, FIELDS, combine, value, value, other_)       \
            }                                                                   \
        }                                                                       \
    } while (0)

// One work-item combines 2, 4, 8 or 16 entries. By fours, since all at once would take too many registers.
#define RAKE(type, FIELDS, combine, value, entries, count)                                             \
    type eight_;                                                                                       \
    COPY_FIELDS(FIELDS, eight_, value)                                                                 \
    NO_UNROLL for (int top_ = 0; top_ < count; top_ += 4 + UNSEEN_ZERO) {                              \
        type four_[4];                                                                                 \
        EACH(i_, 4) COPY_FIELDS(FIELDS, four_[i_], (entries)[((top_ + i_) & (count - 1)) * distance_]) \
        SET_COMBINED(type, FIELDS, combine, four_[0], four_[0], four_[1])                              \
        SET_COMBINED(type, FIELDS, combine, four_[2], four_[2], four_[3])                              \
        if (count > 2) SET_COMBINED(type, FIELDS, combine, four_[0], four_[0], four_[2])               \
        if (top_ & 4) SET_COMBINED(type, FIELDS, combine, four_[0], eight_, four_[0])                  \
        COPY_FIELDS(FIELDS, eight_, four_[0])                                                          \
        if (top_ < 8) COPY_FIELDS(FIELDS, value, eight_)                                               \
    }                                                                                                  \
    if (count > 8) SET_COMBINED(type, FIELDS, combine, value, value, eight_)

// Four levels a barrier. The first of each 16 combines them, and in the last round every member does.
#define GROUP_ALL_REDUCE(type, FIELDS, combine, value, members, spacing, shared)           \
    do {                                                                                   \
        FIND_SEGMENT(members, spacing)                                                     \
        REDUCE_LANES(type, FIELDS, combine, value, shared, true)                           \
        for (; distance_ < span_; distance_ <<= 4) {                                       \
            if ((place_ & (distance_ - 1)) == 0) COPY_FIELDS(FIELDS, (shared)[id_], value) \
            barrier(CLK_LOCAL_MEM_FENCE);                                                  \
            const int within_ = place_ & (16 * distance_ - 1);                             \
            const int left_ = span_ >> (31 - clz(distance_)), count_ = MIN(left_, 16);     \
            if (within_ == 0 || left_ <= 16) {                                             \
                RAKE(type, FIELDS, combine, value, (shared) + id_ - within_, count_)       \
            }                                                                              \
        }                                                                                  \
    } while (0)

// Sklansky's scan: at each level, the upper half of a block takes the result of the lower half's last member,
// who writes only then. One more level hands out the total.
#define SCAN_SOURCE(spacing) (id_ - (place_ & (2 * distance_ - 1)) + distance_ - (spacing))
#define GROUP_SCAN(type, FIELDS, combine, value, total, members, spacing, shared)            \
    do {                                                                                     \
        FIND_SEGMENT(members, spacing)                                                       \
        const int last_shuffle_ = span_ <= SUB_GROUP ? span_ : SUB_GROUP / 2;                \
        WHILE_SHUFFLING(distance_ <= last_shuffle_) {                                        \
            type other_;                                                                     \
            SHUFFLE_XOR(FIELDS, other_, value, id_ ^ SCAN_SOURCE(spacing), shared)           \
            if (distance_ > last_shuffle_) continue;                                         \
            COPY_FIELDS(FIELDS, total, other_)                                               \
            if (place_ & distance_) SET_COMBINED(type, FIELDS, combine, value, total, value) \
            distance_ <<= 1;                                                                 \
        }                                                                                    \
        for (; distance_ <= span_; distance_ <<= 1) {                                        \
            if (id_ == SCAN_SOURCE(spacing)) COPY_FIELDS(FIELDS, (shared)[id_], value)       \
            barrier(CLK_LOCAL_MEM_FENCE);                                                    \
            COPY_FIELDS(FIELDS, total, (shared)[SCAN_SOURCE(spacing)])                       \
            if (place_ & distance_) SET_COMBINED(type, FIELDS, combine, value, total, value) \
        }                                                                                    \
    } while (0)

// Many sums over the whole group with one barrier, each of which goes to one work-item. On the GPU only:
//   DECLARE_TERMS(terms, count);
//   EACH(i, count) terms[i][get_local_id(0)] = ...;
//   EACH_GROUP_SUM(i, count) out[i] = sum_of_terms(terms[i]);
#define DECLARE_TERMS(terms, count) __local real terms[count][GROUP + 1]  // rows start in different banks
#define EACH_GROUP_SUM(i, count)                           \
    barrier(CLK_LOCAL_MEM_FENCE);                          \
    for (int i = get_local_id(0); i < (count); i += GROUP)

INLINE real sum_of_terms(const __local real *terms) {
    real sum = 0;
    _Pragma("unroll 8") for (int i = 0; i < GROUP; i++) sum += terms[i];
    return sum;
}

#else
#define GROUP_REDUCE(type, FIELDS, combine, value, members, spacing, shared) (void)0
#define GROUP_ALL_REDUCE GROUP_REDUCE
#define GROUP_SCAN(type, FIELDS, combine, value, total, members, spacing, shared) \
    do COPY_FIELDS(FIELDS, total, value) while (0)
#define release_shared(members, spacing) (void)0
#endif

#endif
