// Reading indices that nobody has checked. Their type is a run-time value, so that it takes no program of its
// own. An index that is ignored, or out of range and reported, is read as -1.

#include "include/fault.cl"

typedef struct {
    int type;  // its bytes, negative if it is unsigned
    int size;
    int wraps;  // whether a negative index counts from the end
    int ignores, ignored;
} IndexRule;

typedef struct {
    const __global uchar *data;
    long offset;
    __global Fault *fault;
    IndexRule rule;
} Indices;

#define INDEX_PARAMETERS TENSOR(uchar, index_data), __global Fault *fault
#define INDICES(rule) {index_data, index_data_offset, fault, rule}
#define BY_TYPE(in, get)                                            \
    (in->rule.type == 8 ? get(long) : in->rule.type == 4 ? get(int) \
                                    : in->rule.type == 1 ? get(char) : get(uchar))
#define ADDRESS(type) ((const __global type *)in->data + in->offset + at)
#define ONE_INDEX(type) (long)*ADDRESS(type)
#define SOME_INDICES(type) CONVERT(long, READ(type, ADDRESS(type), 1, mask))

INLINE int read_index(const Indices *in, int at) {
    const long given = BY_TYPE(in, ONE_INDEX);
    const long index = given < 0 && in->rule.wraps ? given + in->rule.size : given;
    if (in->rule.ignores && given == in->rule.ignored) return -1;
    if ((ulong)index < (ulong)in->rule.size) return index;
    report_fault(in->fault, BAD_INDEX, given, in->rule.size);
    return -1;
}

// Those from `at` on, and -1 outside `mask`. VEC_SIZE is not 1.
INLINE intv read_indices(const Indices *in, int at, uint mask) {
    const VECTOR(long) given = BY_TYPE(in, SOME_INDICES);
    const VECTOR(long) index = given + (given >> 63 & (in->rule.wraps ? (long)in->rule.size : 0L));
    const intv ignored = in->rule.ignores ? CONVERT(int, given == (long)in->rule.ignored) : (intv)(0);
    const intv outside = CONVERT(int, REINTERPRET(ulong, index) >= (ulong)in->rule.size);
    const uint bad = mask & mask_where(outside) & ~mask_where(ignored);
    if (bad) read_index(in, at + 31 - clz(bad & -bad));  // which reports it
    return CONVERT(int, index) | outside | ignored | (CONVERT(int, is_in(mask)) == 0);
}
