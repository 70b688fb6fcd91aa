// The loader of an (image, channel, pixel) tensor as a matrix: slow is the channel, fast (image, pixel).

typedef struct {
    int image_stride;
    Divisor pixels;
} planes_layout;

#if GPU
INT_CURSORS(planes)  // both are offsets
#define planes_has(...) true

INLINE int planes_locate_fast(const planes_layout *m, int index) {
    const int pixel = divmod(&index, m->pixels);
    return index * m->image_stride + pixel;
}

INLINE int planes_locate_slow(const planes_layout *m, int index) { return index * m->pixels.value; }

INLINE const __global T *planes_address(const __global T *p, const planes_layout *m, int fast, int slow) {
    return p + (uint)(fast + slow);
}
#else
INLINE void planes_pack(const __global T *p, const planes_layout *m, Block block) {
    NO_UNROLL for (int v = 0; v * VEC_SIZE < block.fast_count; v++) {
        intv image = block.fast + v * VEC_SIZE + COMPONENT;
        const intv pixel = divmod_vector(&image, m->pixels);
        Run runs[VEC_SIZE];
        const uint present = prefix_mask(block.fast_count - v * VEC_SIZE);
        const int count = find_runs(runs, 0, v, image * m->image_stride + pixel, 1, present);
        NO_UNROLL for (int r = 0; r < count; r++)
            copy_run(block.to + v * block.vector_pitch, block.slow_pitch,
                     p + block.slow * m->pixels.value + runs[r].offset, m->pixels.value, block.slow_count, 1,
                     runs[r].mask, r == 0, block.ahead);
    }
}
#endif
