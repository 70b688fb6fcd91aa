// Shuffles: work-items of one sub-group read each other's registers, without local memory or a barrier.
// Where the Target has them, the host defines their kind, such as AMD_SHUFFLES, and SUB_GROUP. A kernel's
// real sub-groups may be wider: it is enough that each aligned run of SUB_GROUP local ids lies in one.
//
// SHUFFLE_XOR(FIELDS, to, from, mask, shared) sets `to` to the `from` of the work-item whose local id is this
// one's ^ mask, for a mask below SUB_GROUP. FIELDS and `shared` are as in collectives.cl.

#define COPY_FIELD(to, from) to = from
#define COPY_FIELDS(FIELDS, to, from) { FIELDS(COPY_FIELD, (to), (from)) }

#if !defined(SUB_GROUP)
#define SUB_GROUP 1
#define SHUFFLE_XOR(FIELDS, to, from, mask, shared) {}

#elif defined(STAND_IN_SHUFFLES)
// The same lanes through local memory, so that any device can check an algorithm.
#define SHUFFLE_XOR(FIELDS, to, from, mask, shared)                                     \
    {                                                                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                   \
        COPY_FIELDS(FIELDS, (shared)[get_local_id(0)], from)                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                   \
        COPY_FIELDS(FIELDS, to, (shared)[get_local_id(0) ^ ((mask) & (SUB_GROUP - 1))]) \
        barrier(CLK_LOCAL_MEM_FENCE);                                                   \
    }

#else
#define DEFINE_SHUFFLE(type) INLINE __attribute__((overloadable)) type shuffle_xor(type v, uint mask)

DEFINE_SHUFFLE(int) {
#if defined(AMD_SHUFFLES)
    return __builtin_amdgcn_ds_bpermute(4 * ((uint)get_local_id(0) ^ mask), v);  // it wraps around the wave
#elif defined(NVIDIA_SHUFFLES)
    int theirs;
    __asm__ __volatile__("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(theirs) : "r"(v), "r"(mask));
    return theirs;
#elif defined(INTEL_SHUFFLES)
    return intel_sub_group_shuffle_xor(v, mask);
#else
    return sub_group_shuffle_xor(v, mask);
#endif
}

// Everything else moves as ints. Narrower scalars are promoted.
#define DEFINE_BY_HALVES(type) \
    DEFINE_SHUFFLE(type) { return (type)(shuffle_xor(v.lo, mask), shuffle_xor(v.hi, mask)); }
#define DEFINE_VECTOR_SHUFFLES(type) \
    DEFINE_BY_HALVES(type##2) DEFINE_BY_HALVES(type##4) DEFINE_BY_HALVES(type##8) DEFINE_BY_HALVES(type##16)
#define DEFINE_SHUFFLES(type, words)                                             \
    DEFINE_SHUFFLE(type) { return as_##type(shuffle_xor(as_##words(v), mask)); } \
    DEFINE_VECTOR_SHUFFLES(type)

DEFINE_VECTOR_SHUFFLES(int)
DEFINE_SHUFFLES(uint, int) DEFINE_SHUFFLES(float, int)
DEFINE_SHUFFLES(long, int2) DEFINE_SHUFFLES(ulong, int2)
#ifdef cl_khr_fp64
DEFINE_SHUFFLES(double, int2)
#endif

#define SHUFFLE_FIELD(to, from) to = shuffle_xor(from, mask_)
#define SHUFFLE_XOR(FIELDS, to, from, mask, shared) \
    {                                               \
        const uint mask_ = mask;                    \
        FIELDS(SHUFFLE_FIELD, (to), (from))         \
    }
#endif
