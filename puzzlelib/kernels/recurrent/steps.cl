// The time steps of several chains at once. A chain is one direction of one layer: here are either the
// directions of a layer, or a wavefront of layers with one direction, each a step behind the one that feeds
// it. A group multiplies a tile (product.cl) and computes its cells (cells.cl). Samples do not depend on each
// other, so a group that has all units of its samples is persistent: it runs many steps in one launch.
// Otherwise a step is a launch. Given `products`, the GEMM core has multiplied.
//
// States are [chain][sample][unit], y is [time][sample][direction][unit], and all else that has a time is
// [chain][time][sample]. Where `active` is false, a sample keeps its state, whatever is stored for it.
// `panels` has each chain's weight_hh, and then weight_ih of each layer but the lowest. `dropped` has
// dropout's factors for the output of each layer but the top.

#include "include/fault.cl"

typedef struct {
    int cell, gates, layers, directions, steps, batch, hidden, tiles;
    int tile_rows, task_rows, task_tiles;
    int launch_steps, all_steps;  // of a chain: that one launch runs, and that all do
    Divisor row_tasks, tile_tasks, k_splits;
} Chains;

typedef struct {
    int first, end;
} Range;

typedef struct {
    int chain, layer, direction;
    Range rows, tiles;
} Task;

// Neighbouring groups share their weights.
INLINE Task find_task(const Chains *s) {
    int index = GROUP_ID;
    const int row = divmod(&index, s->row_tasks) * s->task_rows;
    const int tile = divmod(&index, s->tile_tasks) * s->task_tiles;
    const int layer = s->layers > 1 ? index : 0, end = MIN(row + s->task_rows, s->batch);
    return (Task){index, layer, index - layer, {row, end}, {tile, tile + s->task_tiles}};
}

#define EACH_IN(range, i, stride) NO_UNROLL for (int i = range.first; i < range.end; i += stride)
#define EACH_STEP(n, lag) \
    NO_UNROLL for (int n = MAX(first - (lag), 0); n < MIN(first - (lag) + s.launch_steps, s.all_steps); n++)
// On a GPU a tile has no more cells than the group has work-items.
#if GPU
#define EACH_CELL(i, rows) \
    for (int i = get_local_id(0), once = 1; once && i < rows * TILE_VECTORS; once = 0)
#else
#define EACH_CELL(i, rows) NO_UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++)
#endif
#define OFFSETS_OF_CELL(i, time) \
    find_offsets(&s, &task, time, row + i / TILE_VECTORS, tile * TILE_UNITS + i % TILE_VECTORS * VEC_SIZE)
#define EACH_GATE(g, count) UNROLL for (int g = 0; g < MAX_GATES; g++) if (g < count)

// A vector of units of one sample at one time, as offsets into each kind of Tensor.
typedef struct {
    uint mask;
    int unit, state, saved, gates, y, active;
} Offsets;

INLINE Offsets find_offsets(const Chains *s, const Task *task, int time, int row, int unit) {
    const int sample = time * s->batch + row, line = task->chain * s->steps * s->batch + sample;
    return (Offsets){.mask = prefix_mask(s->hidden - unit),
                     .unit = unit,
                     .state = (task->chain * s->batch + row) * s->hidden + unit,
                     .saved = line * s->hidden + unit,
                     .gates = line * s->gates * s->hidden + unit,
                     .y = (sample * s->directions + task->direction) * s->hidden + unit,
                     .active = sample};
}

#ifndef ALWAYS_MULTIPLIES
#define ALWAYS_MULTIPLIES 0
#endif
#define PANELS(matrix) \
    (panels ? panels + ((matrix) * s.tiles + tile) * s.gates * PANEL_ROWS(s.hidden) * TILE_UNITS : 0)
#define TILE_SUM(part) tile_sum(sums, part, sample, vector, s.k_splits)
// Mesa would not unroll a loop around these, which have loops inside.
#define SUM_GATE(to, part, g) if (g < s.gates) to.at[g] = TILE_SUM(part + g);
#define SUM_GATES(to, part) \
    SUM_GATE(to, part, 0) SUM_GATE(to, part, 1) SUM_GATE(to, part, 2) SUM_GATE(to, part, 3)

// A GPU fetches all that a cell reads before it multiplies, so that it waits for memory once and not for each
// Tensor in turn. Converting a value would wait for it.
#if GPU && T_IS_NARROW
typedef ushort Fetched;
#define FETCH(p, mask) (*(const __global ushort *)GUARDED(p))
INLINE realv widen(Fetched bits) { return CAT(WIDEN_, T)(bits); }
#else
typedef realv Fetched;
#define FETCH(p, mask) LOAD(T, p, 1, mask)
#define widen(value) (value)
#endif

INLINE Fetched fetch_or_zero(const __global T *p, int offset, uint mask) {
    return p ? FETCH(p + offset, mask) : (Fetched)(0);
}

INLINE realv real_or_zero(const __global real *p, int offset, uint mask) {
    return p ? LOAD(real, p + offset, 1, mask) : ZERO;
}

INLINE void fetch_gates(Fetched *to, const __global T *p, int offset, const Chains *s, uint mask) {
    EACH(g, MAX_GATES) to[g] = fetch_or_zero(g < s->gates ? p : 0, offset + g * s->hidden, mask);
}

INLINE void widen_gates(Gates *to, const Fetched *gates) { EACH(g, MAX_GATES) to->at[g] = widen(gates[g]); }

INLINE void store_gates(__global T *p, const Chains *s, uint mask, Gates gates) {
    EACH_GATE(g, s->gates) STORE(T, p + g * s->hidden, 1, mask, gates.at[g]);
}

// A tile's cells lie far apart, so a CPU asks for them before it multiplies.
INLINE void prefetch_rows(const __global T *p, int offset, int rows, int pitch) {
    if (GPU || !p) return;
    NO_UNROLL for (int row = 0; row < rows; row++)
        EACH(line, CEIL_DIV(TILE_UNITS * (T_IS_NARROW ? 2 : REAL_BYTES), 64))
            PREFETCH((size_t)(p + offset + row * pitch) + 64 * line);
}

#define NAME(pass) steps_##pass
#define EACH_TILE(lag) \
    EACH_STEP(n, lag) EACH_IN(task.tiles, tile, 1) EACH_IN(task.rows, row, s.tile_rows)
#define BEFORE_NEXT_TILE() SYNCHRONIZE(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#include "recurrent/passes.cl"

// The same for one step of one tile. What compilers move out of those loops takes up to 50 registers.
// A layer whose turn it is not gets no rows: PoCL miscompiles a return before the barrier.
#if GPU
#undef NAME
#undef EACH_TILE
#undef BEFORE_NEXT_TILE
#define NAME(pass) step_##pass
#define EACH_TILE(lag)                                                           \
    const int n = first - (lag), tile = task.tiles.first, row = task.rows.first; \
    if (n < 0 || n >= s.all_steps) task.rows.end = row, panels = 0;
#define BEFORE_NEXT_TILE()
#include "recurrent/passes.cl"
#endif

typedef struct {
    int steps, count;
    Divisor batch;
} Marking;

// `active` is [time][sample].
KERNEL mark_active(TENSOR(long, lengths), TENSOR(flag, active), __global Fault *fault,
                   const Marking marking) {
    const int index = get_global_id(0);
    if (index >= marking.count) return;
    int time = index;
    const long length = lengths[lengths_offset + divmod(&time, marking.batch)];
    if (time == 0 && (length < 0 || length > marking.steps))
        report_fault(fault, BAD_LENGTH, length, marking.steps);
    active[active_offset + index] = time < length;
}
