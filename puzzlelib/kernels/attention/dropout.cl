// Bit w of a component says whether dropout keeps the weight of `query` for key 4 * `quad` + w. That takes
// word w of the Philox counter (quad, the query's number among all heads, stream), on every schedule.
INLINE intv draw_quad(const Problem *problem, Task task, intv quad, intv query) {
    const WeightDropout *dropout = &problem->dropout;
    uintv word[4];
    philox(word, quad, task.flat_head * problem->queries + query, dropout->stream, dropout->seed);
    intv bits = (intv)(0);
    // Truth is -1 in a vector, and 1 in a scalar.
    EACH(w, 4) bits |= (CONVERT(int, word[w] >= dropout->threshold) & 1) << w;
    return bits;
}
