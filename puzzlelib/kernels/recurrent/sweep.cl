// The steps of one layer, in both directions at once. A group multiplies a tile (product.cl) and computes its
// cells (cells.cl). Samples do not depend on each other, so a group that has all units of its samples runs
// many steps in one launch; otherwise a step is a launch. Given `products`, the GEMM core has multiplied.
//
// States are [direction][sample][unit], y is [time][sample][direction][unit], and all else that has a time is
// [direction][time][sample]. Where `active` is false, a sample keeps its state and nothing is read for it.

#include "include/fault.cl"

typedef struct {
    int cell, gates, directions, times, batch, hidden, tiles;
    int tile_rows, task_rows, task_tiles;
    Divisor row_tasks, tile_tasks, share;
} Sweep;

typedef struct {
    int first, end;
} Range;

typedef struct {
    int direction;
    Range rows, tiles;
} Task;

// Neighbouring groups share their weights.
INLINE Task find_task(const Sweep *s) {
    int index = GROUP_ID;
    const int row = divmod(&index, s->row_tasks) * s->task_rows;
    const int tile = divmod(&index, s->tile_tasks) * s->task_tiles;
    return (Task){index, {row, MIN(row + s->task_rows, s->batch)}, {tile, tile + s->task_tiles}};
}

#define EACH_IN(range, i, hop) NO_UNROLL for (int i = range.first; i < range.end; i += hop)
#define EACH_CELL(i, rows) NO_UNROLL for (int i = get_local_id(0); i < rows * TILE_VECTORS; i += GROUP)
#define EACH_GATE(g, count) UNROLL for (int g = 0; g < MOST_GATES; g++) if (g < count)

// A vector of units of one sample at one time, as offsets into each kind of Tensor.
typedef struct {
    uint mask;
    int state, kept, gates, y, active;
} Place;

INLINE Place find_place(const Sweep *s, int direction, int time, int row, int unit) {
    const int sample = time * s->batch + row, line = direction * s->times * s->batch + sample;
    return (Place){prefix_mask(s->hidden - unit),
                   (direction * s->batch + row) * s->hidden + unit,
                   line * s->hidden + unit, line * s->gates * s->hidden + unit,
                   (sample * s->directions + direction) * s->hidden + unit,
                   sample};
}

INLINE const __global real *find_panels(const __global real *panels, const Sweep *s, int direction,
                                        int tile) {
    return panels + (direction * s->tiles + tile) * s->gates * (s->hidden + 1) * TILE_UNITS;
}

INLINE Gates load_gates(const __global T *p, const Sweep *s, uint mask) {
    Gates gates = no_gates();
    EACH_GATE(g, s->gates) gates.at[g] = LOAD(T, p + g * s->hidden, 1, mask);
    return gates;
}

INLINE void store_gates(__global T *p, const Sweep *s, uint mask, Gates gates) {
    EACH_GATE(g, s->gates) STORE(T, p + g * s->hidden, 1, mask, gates.at[g]);
}

// h goes back and forth between `even` and `odd`, since all of it is read while parts are written.
// With `keep`, the activated gates replace the input's share of them.
KERNEL sweep_forward(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(T, gates),
                     TENSOR(T, earlier), TENSOR(T, extra), TENSOR(T, y), TENSOR(T, even), TENSOR(T, odd),
                     TENSOR(real, cells), const int keep, const Range steps, const Sweep s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(gates), SEEK(earlier), SEEK(extra);
    SEEK(y), SEEK(even), SEEK(odd), SEEK(cells);
    DECLARE_TILE(sums);
    const Task task = find_task(&s);
    EACH_IN(steps, n, 1) EACH_IN(task.tiles, tile, 1) EACH_IN(task.rows, row, s.tile_rows) {
        const int time = task.direction ? s.times - 1 - n : n, count = MIN(s.tile_rows, task.rows.end - row);
        __global T *from = n & 1 ? odd : even, *to = n & 1 ? even : odd;
        const Rows rows = {from + (task.direction * s.batch + row) * s.hidden, count, s.hidden, 0};
        if (panels) multiply(sums, rows, find_panels(panels, &s, task.direction, tile), s.gates, s.hidden,
                             s.share);
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int down = i / TILE_VECTORS, across = i % TILE_VECTORS,
                unit = tile * TILE_UNITS + across * VEC_SIZE;
            const Place at = find_place(&s, task.direction, time, row + down, unit);
            if (!at.mask) continue;
            const realv h = LOAD(T, from + at.state, 1, at.mask);
            const bool inside = !active || active[at.active];
            realv next = h;
            if (inside) {
                Gates recurrent = no_gates(), own = load_gates(gates + at.gates, &s, at.mask);
                if (products) {
                    set_gates(&recurrent,
                              load_gates(products + (at.state - unit) * s.gates + unit, &s, at.mask));
                } else {
// Mesa would not unroll a loop around these, which have loops inside.
#define SUM_GATE(g) if (g < s.gates) recurrent.at[g] = tile_sum(sums, g, down, across, s.share);
                    SUM_GATE(0) SUM_GATE(1) SUM_GATE(2) SUM_GATE(3)
                }
                realv c = cells ? LOAD(real, cells + at.state, 1, at.mask) : ZERO, more = ZERO;
                next = advance(s.cell, &own, recurrent, h, &c, &more);
                if (cells) STORE(real, cells + at.state, 1, at.mask, c);
                if (keep) store_gates(gates + at.gates, &s, at.mask, own);
                if (extra) STORE(T, extra + at.kept, 1, at.mask, more);
            }
            STORE(T, to + at.state, 1, at.mask, next);
            STORE(T, y + at.y, 1, at.mask, inside ? next : ZERO);
            if (earlier) STORE(T, earlier + at.kept, 1, at.mask, inside ? h : ZERO);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}

// A step first completes dh, with the product of the gradients that the step before it has left. So the first
// step has no product, and the gradient of the initial h takes one step more, which has nothing else.
// `dinputs` and `drecurrent` are the gradients of the two shares of the gates: one Tensor, except in a GRU.
KERNEL sweep_backward(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(T, gates),
                      TENSOR(T, earlier), TENSOR(T, extra), TENSOR(T, dy), TENSOR(T, dinputs),
                      TENSOR(T, drecurrent), TENSOR(real, dhidden), TENSOR(real, dcells), const Range steps,
                      const Sweep s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(gates), SEEK(earlier), SEEK(extra);
    SEEK(dy), SEEK(dinputs), SEEK(drecurrent), SEEK(dhidden), SEEK(dcells);
    DECLARE_TILE(sums);
    const Task task = find_task(&s);
    EACH_IN(steps, n, 1) EACH_IN(task.tiles, tile, 1) EACH_IN(task.rows, row, s.tile_rows) {
        const int time = task.direction ? n : s.times - 1 - n, count = MIN(s.tile_rows, task.rows.end - row);
        if (panels && n > 0) {
            const Place done = find_place(&s, task.direction, task.direction ? time - 1 : time + 1, row, 0);
            const Rows rows = {drecurrent + done.gates, count, s.gates * s.hidden, s.hidden};
            multiply(sums, rows, find_panels(panels, &s, task.direction, tile), s.gates, s.hidden, s.share);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int down = i / TILE_VECTORS, across = i % TILE_VECTORS,
                unit = tile * TILE_UNITS + across * VEC_SIZE;
            const Place at = find_place(&s, task.direction, n < s.times ? time : 0, row + down, unit);
            if (!at.mask) continue;
            realv dh = LOAD(real, dhidden + at.state, 1, at.mask);
            if (products && n > 0) dh += LOAD(T, products + at.state, 1, at.mask);
            if (panels && n > 0) EACH_GATE(g, s.gates) dh += tile_sum(sums, g, down, across, s.share);
            Gates d = no_gates(), own = no_gates();
            if (n < s.times && (!active || active[at.active])) {
                set_gates(&own, load_gates(gates + at.gates, &s, at.mask));
                const realv h = s.cell == GRU_CELL ? LOAD(T, earlier + at.kept, 1, at.mask) : ZERO;
                const realv more = extra ? LOAD(T, extra + at.kept, 1, at.mask) : ZERO;
                realv dc = dcells ? LOAD(real, dcells + at.state, 1, at.mask) : ZERO;
                dh += LOAD(T, dy + at.y, 1, at.mask);
                set_gates(&d, retreat(s.cell, own, h, more, &dh, &dc));
                if (dcells) STORE(real, dcells + at.state, 1, at.mask, dc);
            }
            STORE(real, dhidden + at.state, 1, at.mask, dh);
            if (n == s.times) continue;
            store_gates(dinputs + at.gates, &s, at.mask, d);
            d.at[NEW] *= own.at[RESET];
            if (s.cell == GRU_CELL) store_gates(drecurrent + at.gates, &s, at.mask, d);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
}

typedef struct {
    int times, count;
    Divisor batch;
} Marking;

// `active` is [time][sample].
KERNEL mark_active(TENSOR(long, lengths), TENSOR(flag, active), __global Fault *fault,
                   const Marking marking) {
    const int index = get_global_id(0);
    if (index >= marking.count) return;
    int time = index;
    const long length = lengths[lengths_offset + divmod(&time, marking.batch)];
    if (time == 0 && (length < 0 || length > marking.times))
        report_fault(fault, BAD_LENGTH, length, marking.times);
    active[active_offset + index] = time < length;
}
