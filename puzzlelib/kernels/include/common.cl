// What every program starts with. The host defines:
//   T         the storage type of the main operands, T_IS_NARROW whether it is half or bf16
//   real      the type that arithmetic runs in, REAL_BYTES its size, FLOATING whether it is a float type
//   VEC_SIZE  the elements in a vector
//   GROUP     the work-items in a group
//   GPU       1 on the GPU schedule, 0 on the CPU schedule

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE(a, b) a##b
#define CAT(a, b) PASTE(a, b)
// Mesa inlines every function by itself. Asked to, Clang does it first and copies struct arguments whole.
#if defined(RUSTICL) && !defined(LLVMPIPE)
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#ifdef RUSTICL
// A 0 that Mesa cannot see through. Mesa reads neither pragma below, and unrolls the loops whose steps it can
// count (by + or >>, not by /) and that then have no loop inside.
#define UNSEEN_ZERO ((int)get_group_id(1))
#else
#define UNSEEN_ZERO 0
#endif
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
#define KERNEL_OF(items) __kernel __attribute__((reqd_work_group_size(items, 1, 1))) void
#define KERNEL KERNEL_OF(GROUP)
// A long launch may come in slices, and get_group_id starts anew in each.
#define GROUP_ID ((int)get_group_id(0) + (int)((uint)get_global_offset(0) / (uint)get_local_size(0)))

// A Tensor arrives as a buffer and an offset in elements. SEEK applies the offset. None arrives as NULL.
#define TENSOR(type, name) __global type *name, long name##_offset
#define SEEK(name) name += name##_offset

// On some processors PoCL inlines no built-in, and each call spills all vector registers. So hot loops use
// the compiler's own operations where it is Clang compiling for a CPU.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define NATIVE 1
#define COUNT_BITS __builtin_popcount
#define LOWEST_BIT __builtin_ctz
#else
#define NATIVE 0
#define COUNT_BITS popcount
#define LOWEST_BIT(bits) (31 - clz((bits) & -(bits)))
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

typedef uchar flag;  // the storage of bool

// A run-time divisor with the multiplier that replaces division by it. Made by launch/structs.py.
typedef struct {
    int value;
    uint magic;
    int shift;
} Divisor;

// For 0 <= n < 2^31.
INLINE int quotient(int n, Divisor d) {
    return ((uint)(((ulong)(uint)n * d.magic) >> 32) + (uint)n) >> d.shift;
}

// Takes the lowest digit, in base d, off n.
INLINE int divmod(int *n, Divisor d) {
    int rest = quotient(*n, d), digit = *n - rest * d.value;
    *n = rest;
    return digit;
}
