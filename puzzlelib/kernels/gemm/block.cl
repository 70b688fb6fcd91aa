// CPU: the GEMM core's micro-kernel, on up to MICRO_M rows of A and STRIP vectors of B, in registers.

typedef struct {
    int mn, k;
} Strides;

// All but the pointers and k_count must be constants.
INLINE void multiply_block(realv sum[MICRO_M][STRIP], const int rows, const int vectors, const Strides in_a,
                           const __global real *a, const Strides in_b, const __global realv *b, int k_count) {
    EACH(i, MICRO_M) EACH(v, STRIP) sum[i][v] = ZERO;
    _Pragma("unroll 4") for (long k = 0; k < k_count; k++) {
        EACH(i, MICRO_M) EACH(v, STRIP)
            if (i < rows && v < vectors)
                sum[i][v] += a[i * in_a.mn + k * in_a.k] * b[v * in_b.mn + k * in_b.k];
    }
}
