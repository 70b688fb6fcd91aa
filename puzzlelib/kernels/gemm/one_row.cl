// CPU: one row of a strided A times a strided B. Each element of B is used once, so B is not packed.

#define STREAMS 4  // rows of B's memory that are read side by side
#define EACH_STREAM(s) UNROLL for (int s = 0; s < STREAMS; s++)

// Sets `sums` for the task's columns. `a_step` is from one element of A to the next.
INLINE void multiply_row(const __global T *a, int a_step, const __global T *b, int ld, Task task,
                         int columns, __global realv *sums) {
    NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) sums[v] = ZERO;
#if B_K_MAJOR
    b += task.column * ld;
    NO_UNROLL for (int column = 0; column < columns; column += STREAMS) {
        realv sum[STREAMS];
        EACH_STREAM(s) sum[s] = ZERO;
        NO_UNROLL for (int k = task.k; k < task.k_end; k += VEC_SIZE) {
            const uint mask = prefix_mask(task.k_end - k);
            const realv factor = LOAD(T, a + k * a_step, a_step, mask);
            EACH_STREAM(s) {
                const __global T *from = b + MIN(column + s, columns - 1) * ld + k;
                PREFETCH(from + STREAMS * ld);  // rows are too short for the processor to see ahead
                sum[s] += factor * LOAD(T, from, 1, mask);
            }
        }
        EACH_STREAM(s) ((__global real *)sums)[column + s] = horizontal_sum(sum[s]);
    }
#else
    b += task.column;
    NO_UNROLL for (int first = task.k; first < task.k_end; first += BLOCK_K) {
        realv block[MAX_TILE_N / VEC_SIZE];  // summed apart, to keep the chains of roundings short
        NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) block[v] = ZERO;
        const int end = MIN(first + BLOCK_K, task.k_end);
        NO_UNROLL for (int k = first; k < end; k += STREAMS) {
            real factor[STREAMS];
            EACH_STREAM(s) factor[s] = k + s < end ? GET(a + (k + s) * a_step) : 0;
            NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) {
                const uint mask = prefix_mask(columns - v * VEC_SIZE);
                EACH_STREAM(s) {
                    const __global T *from = b + (k + s) * ld + v * VEC_SIZE;
                    PREFETCH(from + STREAMS * ld);
                    block[v] += factor[s] * LOAD(T, from, 1, k + s < end ? mask : 0);
                }
            }
        }
        NO_UNROLL for (int v = 0; v * VEC_SIZE < columns; v++) sums[v] += block[v];
    }
#endif
}
