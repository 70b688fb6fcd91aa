// CPU: the GEMM core's arithmetic, on up to MICRO_ROWS rows of A and STRIP vectors of B, in registers.

typedef struct {
    int line, depth;  // from one to the next
} Steps;

// All but the pointers and the depth must be constants.
INLINE void multiply_block(realv sum[MICRO_ROWS][STRIP], const int rows, const int vectors, const Steps in_a,
                           const __global real *a, const Steps in_b, const __global realv *b, int depth) {
    EACH(i, MICRO_ROWS) EACH(v, STRIP) sum[i][v] = ZERO;
    _Pragma("unroll 4") for (long k = 0; k < depth; k++) {
        EACH(i, MICRO_ROWS) EACH(v, STRIP)
            if (i < rows && v < vectors)
                sum[i][v] += a[i * in_a.line + k * in_a.depth] * b[v * in_b.line + k * in_b.depth];
    }
}
