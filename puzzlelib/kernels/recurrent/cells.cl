// One time step of one vector of hidden units, and its derivative. Gates are in PyTorch's order.
// The host defines the number of each kind of cell, and MAX_GATES.

enum { RESET, UPDATE, NEW };
enum { INPUT, FORGET, CANDIDATE, OUTPUT };

typedef struct {
    realv at[MAX_GATES];
} Gates;

INLINE Gates no_gates(void) {
    Gates gates;
    EACH(g, MAX_GATES) gates.at[g] = ZERO;
    return gates;
}

INLINE void set_gates(Gates *to, Gates gates) { EACH(g, MAX_GATES) to->at[g] = gates.at[g]; }

// Returns the new h, and updates `c`. `gates` arrives as the input's projection and leaves activated.
// `extra` is what else the derivative needs: an LSTM's previous c, or the recurrent term of a GRU's new gate.
INLINE realv cell_forward(int cell, Gates *gates, Gates recurrent, realv h, realv *c, realv *extra) {
    realv *gate = gates->at;
    if (cell == LSTM_CELL) {
        gate[INPUT] = sigmoid(gate[INPUT] + recurrent.at[INPUT]);
        gate[FORGET] = sigmoid(gate[FORGET] + recurrent.at[FORGET]);
        gate[CANDIDATE] = tanh(gate[CANDIDATE] + recurrent.at[CANDIDATE]);
        gate[OUTPUT] = sigmoid(gate[OUTPUT] + recurrent.at[OUTPUT]);
        *extra = *c;
        *c = gate[FORGET] * *c + gate[INPUT] * gate[CANDIDATE];
        return gate[OUTPUT] * tanh(*c);
    }
    if (cell == GRU_CELL) {
        gate[RESET] = sigmoid(gate[RESET] + recurrent.at[RESET]);
        gate[UPDATE] = sigmoid(gate[UPDATE] + recurrent.at[UPDATE]);
        gate[NEW] = tanh(gate[NEW] + gate[RESET] * recurrent.at[NEW]);
        *extra = recurrent.at[NEW];
        return gate[NEW] + gate[UPDATE] * (h - gate[NEW]);
    }
    const realv sum = gate[0] + recurrent.at[0];
    if (cell == TANH_CELL) return gate[0] = tanh(sum);
    return gate[0] = sum <= ZERO ? ZERO : sum;
}

// Returns the gradient of the input's projection, and moves `dc` back. `dh` becomes that part of the
// previous h's gradient which does not pass through the weights.
INLINE Gates cell_backward(int cell, Gates gates, realv h, realv extra, realv *dh, realv *dc) {
    const realv *gate = gates.at, upstream = *dh;
    Gates d = no_gates();
    *dh = ZERO;
    if (cell == LSTM_CELL) {
        const realv squashed = tanh(gate[FORGET] * extra + gate[INPUT] * gate[CANDIDATE]);
        *dc += tanh_backward(upstream * gate[OUTPUT], squashed);
        d.at[INPUT] = sigmoid_backward(*dc * gate[CANDIDATE], gate[INPUT]);
        d.at[FORGET] = sigmoid_backward(*dc * extra, gate[FORGET]);
        d.at[CANDIDATE] = tanh_backward(*dc * gate[INPUT], gate[CANDIDATE]);
        d.at[OUTPUT] = sigmoid_backward(upstream * squashed, gate[OUTPUT]);
        *dc *= gate[FORGET];
    } else if (cell == GRU_CELL) {
        d.at[NEW] = tanh_backward(upstream * (ONE - gate[UPDATE]), gate[NEW]);
        d.at[RESET] = sigmoid_backward(d.at[NEW] * extra, gate[RESET]);
        d.at[UPDATE] = sigmoid_backward(upstream * (h - gate[NEW]), gate[UPDATE]);
        *dh = upstream * gate[UPDATE];
    } else if (cell == TANH_CELL) {
        d.at[0] = tanh_backward(upstream, gate[0]);
    } else {
        d.at[0] = gate[0] <= ZERO ? ZERO : upstream;
    }
    return d;
}
