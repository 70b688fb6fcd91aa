// The time steps of one layer, in both directions at once. A group multiplies a tile (product.cl) and
// computes its cells (cells.cl). Samples do not depend on each other, so a group that has all units of its
// samples is persistent: it runs many steps in one launch. Otherwise a step is a launch. Given `products`,
// the GEMM core has multiplied.
//
// States are [direction][sample][unit], y is [time][sample][direction][unit], and all else that has a time is
// [direction][time][sample]. Where `active` is false, a sample keeps its state and nothing is read for it.

#include "include/fault.cl"

typedef struct {
    int cell, gates, directions, steps, batch, hidden, tiles;
    int tile_rows, task_rows, task_tiles;
    int launch_steps, all_steps;  // that one launch runs, and that all do
    Divisor row_tasks, tile_tasks, k_splits;
} Layer;

typedef struct {
    int first, end;
} Range;

typedef struct {
    int direction;
    Range rows, tiles;
} Task;

// Neighbouring groups share their weights.
INLINE Task find_task(const Layer *s) {
    int index = GROUP_ID;
    const int row = divmod(&index, s->row_tasks) * s->task_rows;
    const int tile = divmod(&index, s->tile_tasks) * s->task_tiles;
    return (Task){index, {row, MIN(row + s->task_rows, s->batch)}, {tile, tile + s->task_tiles}};
}

#define EACH_IN(range, i, stride) NO_UNROLL for (int i = range.first; i < range.end; i += stride)
#define EACH_STEP(n) NO_UNROLL for (int n = first; n < MIN(first + s.launch_steps, s.all_steps); n++)
#define EACH_CELL(i, rows) NO_UNROLL for (int i = get_local_id(0); i < rows * TILE_VECTORS; i += GROUP)
#define EACH_GATE(g, count) UNROLL for (int g = 0; g < MAX_GATES; g++) if (g < count)

// A vector of units of one sample at one time, as offsets into each kind of Tensor.
typedef struct {
    uint mask;
    int state, saved, gates, y, active;
} Offsets;

INLINE Offsets find_offsets(const Layer *s, int direction, int time, int row, int unit) {
    const int sample = time * s->batch + row, line = direction * s->steps * s->batch + sample;
    return (Offsets){.mask = prefix_mask(s->hidden - unit),
                     .state = (direction * s->batch + row) * s->hidden + unit,
                     .saved = line * s->hidden + unit,
                     .gates = line * s->gates * s->hidden + unit,
                     .y = (sample * s->directions + direction) * s->hidden + unit,
                     .active = sample};
}

#define PANELS(tile) (panels + (task.direction * s.tiles + tile) * s.gates * (s.hidden + 1) * TILE_UNITS)

INLINE Gates load_gates(const __global T *p, const Layer *s, uint mask) {
    Gates gates = no_gates();
    EACH_GATE(g, s->gates) gates.at[g] = LOAD(T, p + g * s->hidden, 1, mask);
    return gates;
}

INLINE void store_gates(__global T *p, const Layer *s, uint mask, Gates gates) {
    EACH_GATE(g, s->gates) STORE(T, p + g * s->hidden, 1, mask, gates.at[g]);
}

// h goes back and forth between `even` and `odd`, since all of it is read while parts are written.
// With `save_gates`, the activated gates replace the input's projection.
KERNEL steps_forward(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(T, gates),
                     TENSOR(T, h_prev), TENSOR(T, extra), TENSOR(T, y), TENSOR(T, even), TENSOR(T, odd),
                     TENSOR(real, cells), const int save_gates, const int first, const Layer s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(gates), SEEK(h_prev), SEEK(extra);
    SEEK(y), SEEK(even), SEEK(odd), SEEK(cells);
    DECLARE_TILE(sums);
    const Task task = find_task(&s);
    EACH_STEP(n) EACH_IN(task.tiles, tile, 1) EACH_IN(task.rows, row, s.tile_rows) {
        const int time = task.direction ? s.steps - 1 - n : n, count = MIN(s.tile_rows, task.rows.end - row);
        __global T *from = n & 1 ? odd : even, *to = n & 1 ? even : odd;
        const Rows rows = {from + (task.direction * s.batch + row) * s.hidden, count, s.hidden, 0};
        if (panels) multiply(sums, rows, PANELS(tile), s.gates, s.hidden, s.k_splits);
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int sample = i / TILE_VECTORS, vector = i % TILE_VECTORS;
            const int unit = tile * TILE_UNITS + vector * VEC_SIZE;
            const Offsets at = find_offsets(&s, task.direction, time, row + sample, unit);
            if (!at.mask) continue;
            const realv h = LOAD(T, from + at.state, 1, at.mask);
            const bool is_active = !active || active[at.active];
            realv next = h;
            if (is_active) {
                Gates recurrent = no_gates(), own = load_gates(gates + at.gates, &s, at.mask);
                if (products) {
                    set_gates(&recurrent,
                              load_gates(products + (at.state - unit) * s.gates + unit, &s, at.mask));
                } else {
// Mesa would not unroll a loop around these, which have loops inside.
#define SUM_GATE(g) if (g < s.gates) recurrent.at[g] = tile_sum(sums, g, sample, vector, s.k_splits);
                    SUM_GATE(0) SUM_GATE(1) SUM_GATE(2) SUM_GATE(3)
                }
                realv c = cells ? LOAD(real, cells + at.state, 1, at.mask) : ZERO, extra_value = ZERO;
                next = cell_forward(s.cell, &own, recurrent, h, &c, &extra_value);
                if (cells) STORE(real, cells + at.state, 1, at.mask, c);
                if (save_gates) store_gates(gates + at.gates, &s, at.mask, own);
                if (extra) STORE(T, extra + at.saved, 1, at.mask, extra_value);
            }
            STORE(T, to + at.state, 1, at.mask, next);
            STORE(T, y + at.y, 1, at.mask, is_active ? next : ZERO);
            if (h_prev) STORE(T, h_prev + at.saved, 1, at.mask, is_active ? h : ZERO);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}

// A step first completes dh, with the product of the gradients that the step before it has left. So the first
// step has no product, and the gradient of the initial h takes one step more, which has nothing else.
// `dinputs` and `drecurrent` are the gradients of the input's and h's projections. Only a GRU's differ.
KERNEL steps_backward(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(T, gates),
                      TENSOR(T, h_prev), TENSOR(T, extra), TENSOR(T, dy), TENSOR(T, dinputs),
                      TENSOR(T, drecurrent), TENSOR(real, dhidden), TENSOR(real, dcells), const int first,
                      const Layer s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(gates), SEEK(h_prev), SEEK(extra);
    SEEK(dy), SEEK(dinputs), SEEK(drecurrent), SEEK(dhidden), SEEK(dcells);
    DECLARE_TILE(sums);
    const Task task = find_task(&s);
    EACH_STEP(n) EACH_IN(task.tiles, tile, 1) EACH_IN(task.rows, row, s.tile_rows) {
        const int time = task.direction ? n : s.steps - 1 - n, count = MIN(s.tile_rows, task.rows.end - row);
        if (panels && n > 0) {
            const Offsets done = find_offsets(&s, task.direction, time + (task.direction ? -1 : 1), row, 0);
            const Rows rows = {drecurrent + done.gates, count, s.gates * s.hidden, s.hidden};
            multiply(sums, rows, PANELS(tile), s.gates, s.hidden, s.k_splits);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int sample = i / TILE_VECTORS, vector = i % TILE_VECTORS;
            const int unit = tile * TILE_UNITS + vector * VEC_SIZE;
            const Offsets at = find_offsets(&s, task.direction, n < s.steps ? time : 0, row + sample, unit);
            if (!at.mask) continue;
            realv dh = LOAD(real, dhidden + at.state, 1, at.mask);
            if (products && n > 0) dh += LOAD(T, products + at.state, 1, at.mask);
            if (panels && n > 0) EACH_GATE(g, s.gates) dh += tile_sum(sums, g, sample, vector, s.k_splits);
            Gates d = no_gates(), own = no_gates();
            if (n < s.steps && (!active || active[at.active])) {
                set_gates(&own, load_gates(gates + at.gates, &s, at.mask));
                const realv h = s.cell == GRU_CELL ? LOAD(T, h_prev + at.saved, 1, at.mask) : ZERO;
                const realv extra_value = extra ? LOAD(T, extra + at.saved, 1, at.mask) : ZERO;
                realv dc = dcells ? LOAD(real, dcells + at.state, 1, at.mask) : ZERO;
                dh += LOAD(T, dy + at.y, 1, at.mask);
                set_gates(&d, cell_backward(s.cell, own, h, extra_value, &dh, &dc));
                if (dcells) STORE(real, dcells + at.state, 1, at.mask, dc);
            }
            STORE(real, dhidden + at.state, 1, at.mask, dh);
            if (n == s.steps) continue;
            store_gates(dinputs + at.gates, &s, at.mask, d);
            d.at[NEW] *= own.at[RESET];
            if (s.cell == GRU_CELL) store_gates(drecurrent + at.gates, &s, at.mask, d);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}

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
