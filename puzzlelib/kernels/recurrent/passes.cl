// The kernels of steps.cl, which gives them their NAME and says which tiles a group has: EACH_TILE sets the
// step `n`, the `tile` of units and the first `row`.

// h goes back and forth between `h_n` and `spare`, since all of it is read while parts are written.
// `gates` has the projection of the lowest layer's input. With `save_gates`, the activated gates replace it.
// `between` gets the output of each layer but the top.
KERNEL NAME(forward)(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(real, dropped),
                     TENSOR(T, gates), TENSOR(T, h_prev), TENSOR(T, extra), TENSOR(T, between), TENSOR(T, y),
                     TENSOR(T, h0), TENSOR(T, c0), TENSOR(T, h_n), TENSOR(real, cells), TENSOR(T, spare),
                     const int save_gates, const int first, const Chains s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(dropped), SEEK(gates), SEEK(h_prev), SEEK(extra);
    SEEK(between), SEEK(y), SEEK(h0), SEEK(c0), SEEK(h_n), SEEK(cells), SEEK(spare);
    DECLARE_TILE(sums);
    Task task = find_task(&s);
    const bool is_lowest = task.layer == 0, is_top = task.layer == s.layers - 1;
    EACH_TILE(task.layer) {
        const int time = task.direction ? s.steps - 1 - n : n, count = MIN(s.tile_rows, task.rows.end - row);
        const int to_go = s.steps - n;
        __global T *from = n == 0 ? h0 : to_go & 1 ? spare : h_n, *to = to_go & 1 ? h_n : spare;
        Fetched old_h = 0, first_c = 0, inputs[MAX_GATES] = {0}, multiplied[MAX_GATES] = {0};
        realv old_c = ZERO, kept = ZERO;
        flag is_active = 1;
#define FETCH_FORWARD(at)                                                                      \
    old_h = fetch_or_zero(from, at.state, at.mask);                                            \
    first_c = fetch_or_zero(n ? 0 : c0, at.state, at.mask);                                    \
    old_c = real_or_zero(n ? cells : 0, at.state, at.mask);                                    \
    fetch_gates(inputs, is_lowest ? gates : 0, at.gates, &s, at.mask);                         \
    fetch_gates(multiplied, products, (at.state - at.unit) * s.gates + at.unit, &s, at.mask);  \
    kept = real_or_zero(is_top ? 0 : dropped, at.saved, at.mask);                              \
    if (active) is_active = active[at.active];
        if (GPU) EACH_CELL(i, count) {
            const Offsets at = OFFSETS_OF_CELL(i, time);
            if (at.mask) { FETCH_FORWARD(at) }
        }
        if (panels || ALWAYS_MULTIPLIES) {
            const Offsets corner = find_offsets(&s, &task, time, row, tile * TILE_UNITS);
            prefetch_rows(gates, corner.gates, count * s.gates, s.hidden);
            prefetch_rows(y, corner.y, count, s.directions * s.hidden);
            prefetch_rows(extra, corner.saved, count, s.hidden);
            prefetch_rows(h_prev, corner.saved, count, s.hidden);
            const Offsets start = find_offsets(&s, &task, time, row, 0);
            const Product state = {from ? from + start.state : 0, PANELS(task.chain)};
            const Product below = {is_lowest ? 0 : between + (start.saved - s.steps * s.batch * s.hidden),
                                   is_lowest ? 0 : PANELS(s.layers + task.layer - 1)};
            multiply(sums, state, below, (Rows){count, s.hidden, 0}, s.gates, s.hidden, s.k_splits);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int sample = i / TILE_VECTORS, vector = i % TILE_VECTORS;
            const Offsets at = OFFSETS_OF_CELL(i, time);
            if (!at.mask) continue;
            if (!GPU) { FETCH_FORWARD(at) }
            const realv h = widen(old_h);
            realv next = h, c = n ? old_c : widen(first_c);
            if (is_active) {
                Gates recurrent, own;
                widen_gates(&own, inputs), widen_gates(&recurrent, multiplied);
                if (!is_lowest) { SUM_GATES(own, s.gates) }
                if (!products) { SUM_GATES(recurrent, 0) }
                realv extra_value = ZERO;
                next = cell_forward(s.cell, &own, recurrent, h, &c, &extra_value);
                if (save_gates) store_gates(gates + at.gates, &s, at.mask, own);
                if (extra) STORE(T, extra + at.saved, 1, at.mask, extra_value);
            }
            realv output = is_active ? next : ZERO;
            if (dropped && !is_top) output = AS_STORED(output) * kept;
            STORE(T, is_top ? y + at.y : between + at.saved, 1, at.mask, output);
            STORE(T, to + at.state, 1, at.mask, next);
            if (cells) STORE(real, cells + at.state, 1, at.mask, c);
            if (h_prev) STORE(T, h_prev + at.saved, 1, at.mask, is_active ? h : ZERO);
        }
        BEFORE_NEXT_TILE();
    }
}

// A step first completes dh, with the product of the gradients that the step before it has left. So the first
// step has no product, and the gradient of the initial h takes one step more, which has nothing else.
// `dinputs` and `drecurrent` are the gradients of the input's and h's projections. Only a GRU's differ.
KERNEL NAME(backward)(TENSOR(real, panels), TENSOR(T, products), TENSOR(flag, active), TENSOR(real, dropped),
                      TENSOR(T, gates), TENSOR(T, h_prev), TENSOR(T, extra), TENSOR(T, dy), TENSOR(T, dh_n),
                      TENSOR(T, dc_n), TENSOR(real, dhidden), TENSOR(real, dcells), TENSOR(T, dinputs),
                      TENSOR(T, drecurrent), const int first, const Chains s) {
    SEEK(panels), SEEK(products), SEEK(active), SEEK(dropped), SEEK(gates), SEEK(h_prev), SEEK(extra);
    SEEK(dy), SEEK(dh_n), SEEK(dc_n), SEEK(dhidden), SEEK(dcells), SEEK(dinputs), SEEK(drecurrent);
    DECLARE_TILE(sums);
    Task task = find_task(&s);
    const int lag = s.layers - 1 - task.layer, width = s.gates * s.hidden;
    const bool is_top = lag == 0;
    EACH_TILE(lag) {
        const int time = task.direction ? n : s.steps - 1 - n, count = MIN(s.tile_rows, task.rows.end - row);
        const bool has_cell = n < s.steps;
        Fetched given_dh = 0, first_dc = 0, old_h = 0, extra_value = 0, upstream = 0;
        Fetched activated[MAX_GATES] = {0};
        realv old_dh = ZERO, old_dc = ZERO, kept = ZERO;
        flag is_active = 1;
#define FETCH_BACKWARD(at)                                                                     \
    given_dh = fetch_or_zero(n ? products : dh_n, at.state, at.mask);                          \
    first_dc = fetch_or_zero(n ? 0 : dc_n, at.state, at.mask);                                 \
    old_dh = real_or_zero(n ? dhidden : 0, at.state, at.mask);                                 \
    old_dc = real_or_zero(n ? dcells : 0, at.state, at.mask);                                  \
    if (has_cell) {                                                                            \
        fetch_gates(activated, gates, at.gates, &s, at.mask);                                  \
        old_h = fetch_or_zero(s.cell == GRU_CELL ? h_prev : 0, at.saved, at.mask);             \
        extra_value = fetch_or_zero(extra, at.saved, at.mask);                                 \
        upstream = fetch_or_zero(is_top ? dy : 0, at.y, at.mask);                              \
        kept = real_or_zero(is_top ? 0 : dropped, at.saved, at.mask);                          \
        if (active) is_active = active[at.active];                                             \
    }
        if (GPU) EACH_CELL(i, count) {
            const Offsets at = OFFSETS_OF_CELL(i, has_cell ? time : 0);
            if (at.mask) { FETCH_BACKWARD(at) }
        }
        if (panels || ALWAYS_MULTIPLIES) {
            const Offsets corner = find_offsets(&s, &task, time, row, tile * TILE_UNITS);
            prefetch_rows(gates, corner.gates, count * s.gates, s.hidden);
            prefetch_rows(dinputs, corner.gates, count * s.gates, s.hidden);
            prefetch_rows(dy, corner.y, count, s.directions * s.hidden);
            prefetch_rows(extra, corner.saved, count, s.hidden);
            const int start = find_offsets(&s, &task, time, row, 0).gates, step = s.batch * width;
            const bool is_fed = !is_top && has_cell;
            const Product done = {n ? drecurrent + (task.direction ? start - step : start + step) : 0,
                                  PANELS(task.chain)};
            const Product above = {is_fed ? dinputs + (start + s.steps * step) : 0,
                                   is_fed ? PANELS(s.layers + task.layer) : 0};
            multiply(sums, done, above, (Rows){count, width, s.hidden}, s.gates, s.hidden, s.k_splits);
        }
        SYNCHRONIZE(CLK_LOCAL_MEM_FENCE);

        EACH_CELL(i, count) {
            const int sample = i / TILE_VECTORS, vector = i % TILE_VECTORS;
            const Offsets at = OFFSETS_OF_CELL(i, has_cell ? time : 0);
            if (!at.mask) continue;
            if (!GPU) { FETCH_BACKWARD(at) }
            realv dh = old_dh + widen(given_dh), dc = n ? old_dc : widen(first_dc);
            if (n && panels) EACH_GATE(g, s.gates) dh += TILE_SUM(g);
            Gates d = no_gates(), own = no_gates();
            if (has_cell && is_active) {
                widen_gates(&own, activated);
                if (is_top) {
                    dh += widen(upstream);
                } else {
                    realv doutput = ZERO;
                    NO_UNROLL for (int g = 0; g < s.gates; g++) doutput += TILE_SUM(s.gates + g);
                    dh += dropped ? doutput * kept : doutput;
                }
                set_gates(&d, cell_backward(s.cell, own, widen(old_h), widen(extra_value), &dh, &dc));
            }
            STORE(real, dhidden + at.state, 1, at.mask, dh);
            if (dcells) STORE(real, dcells + at.state, 1, at.mask, dc);
            if (!has_cell) continue;
            store_gates(dinputs + at.gates, &s, at.mask, d);
            d.at[NEW] *= own.at[RESET];
            if (s.cell == GRU_CELL) store_gates(drecurrent + at.gates, &s, at.mask, d);
        }
        BEFORE_NEXT_TILE();
    }
}
