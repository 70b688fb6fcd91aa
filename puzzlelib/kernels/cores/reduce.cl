// The reduction core: reduces some axes of its inputs, in an order that depends only on shapes and strides.
//
// An operation OP keeps a State of SLOTS vectors, and provides
//   State OP_start()                                  the state of no elements
//   State OP_transform(realintv position, inputs...)  the state of one element
//   State OP_merge(State, State)                      in either order
//   void OP_finish(State, real number, realv *results, realintv *position)
//
// Components run along the axis that is innermost in memory. If that axis is reduced, they are merged at the
// end; if it is kept (COLUMNWISE), each component is a result of its own. Several work-items, the members,
// share each result, laid out so that neighbours read neighbours. A long reduction is also cut into splits,
// whose states a second kernel merges: that is what fills a GPU when there are few results.
//
// A transform may also give a value for each element, which is then stored: the STORED operands follow the
// inputs. NUMBER_LIST has its last arguments.
//
// The last operand of the kept view is the results' offset, and that of the reduced view is the position.
// LAST_KIND is its kind of step between components.

#include "include/collectives.cl"
#include "include/strided_view.cl"

typedef struct {
    StridedView kept, reduced;
    int member_bits, splits, split_slots;
    int run;  // on a CPU, the neighbouring slots of the kept axes that one work-item has
} Reduction;

typedef struct {
    real at[NUMBERS];
} Numbers;

#define NUMBER(i) ((realv)(numbers.at[i]))
#define START CAT(OP, _start)
#define MERGE CAT(OP, _merge)
#define WIDTH (COLUMNWISE ? 1 : VEC_SIZE)  // of a slot of the reduced axes
#define LAST (OPERANDS - 1)
#define EACH_SLOT(s) UNROLL for (int s = 0; s < SLOTS; s++)

// On a CPU, columns are reduced side by side, a band of rows at a time, so that memory is read in long runs.
#define BANDED (COLUMNWISE && !GPU)
#define EACH_OWN(own) for (int own = 0; own < (GPU ? 1 : r.run); own++)

typedef struct {
    int result;  // the slot of the kept axes
    int split, member, members;
    int spacing;  // in local ids, between members
    bool active;
    int origin[OPERANDS];
    uint mask;  // of the results
} Place;

INLINE void find_place(Place *place, const Reduction *r, int splits, int own) {
    const int member_bits = GPU ? r->member_bits : 0, per_group = GROUP >> member_bits;
    const int id = get_local_id(0), group = get_group_id(0), groups = get_num_groups(0) / splits;
    place->members = 1 << member_bits, place->split = group / groups;
    place->spacing = COLUMNWISE ? per_group : 1;
    place->member = COLUMNWISE ? id >> (31 - clz(per_group)) : id & (place->members - 1);
    place->result = (group - place->split * groups) * per_group;
    place->result += COLUMNWISE ? id & (per_group - 1) : id >> member_bits;
    if (!GPU) place->result = place->result * r->run + own;
    place->active = place->result < r->kept.slots;
    EACH(i, OPERANDS) place->origin[i] = 0;
    const int column = locate(&r->kept, place->active ? place->result : 0, place->origin);
    place->mask = COLUMNWISE ? prefix_mask(r->kept.row_length - column * VEC_SIZE) : 1;
    if (WHOLE_VECTORS) place->mask = FULL_MASK;
}

// Leaves the state of all members with the first.
#define MERGE_MEMBERS(state) \
    GROUP_REDUCE(State, STATE_FIELDS, MERGE, state, place->members, place->spacing, shared)

// Leaves the state of all components in each.
INLINE void merge_components(State *state) {
    UNROLL for (int width = VEC_SIZE; width > 1; width >>= 1) {
        State even, odd;
        EACH_SLOT(s) {
            even.slot[s] = (realv)(state->slot[s].even, state->slot[s].even);
            odd.slot[s] = (realv)(state->slot[s].odd, state->slot[s].odd);
        }
        set_state(state, MERGE(even, odd));
    }
}

#define INPUT_PARAMETER(i, type, kind) TENSOR(type, input##i),
#define OUTPUT_PARAMETER(i, type, kind) TENSOR(type, output##i),
#define OUTPUT_AT(i) output##i + output##i##_offset + place->origin[LAST]
#define RESULT_STEP (COLUMNWISE ? COMPONENT_STEP(LAST_KIND, r.kept.stride[0].of[LAST]) : 1)
#define PUT_OUTPUT(i, type, kind)                                                                        \
    if (POSITIONS && i == 0)                                                                             \
        WRITE(long, (__global long *)(OUTPUT_AT(i)), RESULT_STEP, place->mask, CONVERT(long, position)); \
    else STORE(type, OUTPUT_AT(i), RESULT_STEP, place->mask, results[i]);

#define WRITE_RESULTS(state)                                 \
    {                                                        \
        realv results[SLOTS];                                \
        realintv position;                                   \
        if (!COLUMNWISE) merge_components(&state);           \
        CAT(OP, _finish)(state, number, results, &position); \
        OUTPUTS(PUT_OUTPUT)                                  \
    }

#define PARTIAL(split, s) ((__global realv *)partials)[((split) * SLOTS + s) * r.kept.slots + place->result]

// The state of the slot that lies `ahead` elements further along the row.
#define COMPONENT_STRIDE(i) (COLUMNWISE ? r.kept.stride[0].of[i] : r.reduced.stride[0].of[i])
#define ROW_STEP(i, kind) \
    (COLUMNWISE ? r.reduced.stride[0].of[i] : COMPONENT_STEP(kind, r.reduced.stride[0].of[i]))
#define AT(i, kind) (offset[i] + ahead * ROW_STEP(i, kind))
#define LOAD_INPUT(i, type, kind) \
    LOAD_OPERAND(type, input##i + input##i##_offset + AT(i, kind), kind, COMPONENT_STRIDE(i), mask)
#define IS_FIXED(i, kind) (COLUMNWISE ? UNREDUCED >> i & 1 : kind == 0)  // along a row
#define LOAD_FIXED(i, type, kind) \
    const realv fixed##i = IS_FIXED(i, kind) ? LOAD_INPUT(i, type, kind) : ZERO;
#define ARGUMENT(i, type, kind) , IS_FIXED(i, kind) ? fixed##i : LOAD_INPUT(i, type, kind)
#define DECLARE_STORED(i, type, kind) realv stored##i;
#define ADDRESS(i, type, kind) , &stored##i
#define PUT_STORED(i, type, kind)                                                                            \
    STORE(type, input##i + input##i##_offset + AT(i, kind), COMPONENT_STEP(kind, COMPONENT_STRIDE(i)), mask, \
          stored##i);
#define TRANSFORM(state)                                                                                 \
    STORED(DECLARE_STORED)                                                                               \
    const State state = CAT(OP, _transform)(                                                             \
        CONVERT(realint, AT(LAST, LAST_KIND) + COMPONENT * (COLUMNWISE ? 0 : ROW_STEP(LAST, LAST_KIND))) \
            INPUTS(ARGUMENT) STORED(ADDRESS) NUMBER_LIST);                                               \
    STORED(PUT_STORED)

// A strided input takes a load and an address for each component. Many would not leave a GPU the registers.
#define COUNT_STRIDED(i, type, kind) +(kind == STRIDED)
#define BY_FOURS (!GPU || (0 INPUTS(COUNT_STRIDED)) < 4)

// A band of whole rows is one stretch, and is asked for in order, which lets the processor run ahead too.
#define IN_BAND(i) \
    (ROW_STEP(i, 1) <= r.run * VEC_SIZE ? (own * (band - 1) + ahead) * VEC_SIZE : ahead * ROW_STEP(i, 1))
#define FETCH_NEXT_BAND(i, type, kind)                                                           \
    if (BANDED && kind == 1 && !IS_FIXED(i, kind))                                               \
        PREFETCH(input##i + input##i##_offset + offset[i] + band * ROW_STEP(i, 1) + IN_BAND(i));

KERNEL reduce(INPUTS(INPUT_PARAMETER) STORED(INPUT_PARAMETER) OUTPUTS(OUTPUT_PARAMETER)
                  TENSOR(real, partials), const real number, const Numbers numbers, const Reduction r) {
    __local State shared[GROUP];
    SEEK(partials);
    Place places[LONGEST_RUN];
    State states[LONGEST_RUN];
    const int band = MAX(8, 32 / r.run * 4);
    EACH_OWN(own) find_place(&places[own], &r, r.splits, own), set_state(&states[own], START());
    int top = places[0].split * r.split_slots;
    const int bottom = top + MIN(r.split_slots, r.reduced.slots - top);
    do EACH_OWN(own) {
        const Place *place = &places[own];
        const int advance = place->members * WIDTH, end = BANDED ? top + MIN(band, bottom - top) : bottom;
        State state;
        set_state(&state, states[own]);
        for (int slot = top + place->member; place->active && slot < end;) {
            int offset[OPERANDS];
            UNROLL for (int i = 0; i < OPERANDS; i++) offset[i] = i < LAST ? place->origin[i] : 0;
            const int first = locate(&r.reduced, slot, offset) * WIDTH;
            const int left = MIN(r.reduced.row_length - first, (end - slot) * WIDTH);
            const int ahead = 0, mask = COLUMNWISE ? place->mask : 0;  // for LOAD_FIXED
            INPUTS(LOAD_FIXED)
            int done = 0;
            // Four at a time, pairwise: the loads overlap, and less rounding error builds up.
            NO_UNROLL for (; BY_FOURS && done + 3 * advance + WIDTH <= left; done += 4 * advance) {
                const uint mask = COLUMNWISE ? place->mask : FULL_MASK;
                State four[4];
                UNROLL for (int j = 0; j < 4; j++) {
                    const int ahead = done + j * advance;
                    INPUTS(FETCH_NEXT_BAND)
                    TRANSFORM(one)
                    set_state(&four[j], one);
                }
                set_state(&state, MERGE(state, MERGE(MERGE(four[0], four[1]), MERGE(four[2], four[3]))));
                slot += 4 * place->members;
            }
            NO_UNROLL for (int ahead = done; ahead < left; ahead += advance, slot += place->members) {
                const uint mask = COLUMNWISE ? place->mask : prefix_mask(left - ahead);
                TRANSFORM(one)
                const State merged = MERGE(state, one);
                EACH_SLOT(s) state.slot[s] = is_in(mask) ? merged.slot[s] : state.slot[s];
            }
        }
        set_state(&states[own], state);
    } while (BANDED && (top += band) < bottom);

    EACH_OWN(own) {
        const Place *place = &places[own];
        State state;
        set_state(&state, states[own]);
        MERGE_MEMBERS(state);
        if (place->active && place->member == 0) {
            if (r.splits == 1) {
                WRITE_RESULTS(state)
            } else {
                EACH_SLOT(s) PARTIAL(place->split, s) = state.slot[s];
            }
        }
    }
}

KERNEL merge_splits(OUTPUTS(OUTPUT_PARAMETER) TENSOR(real, partials), const real number, const Reduction r) {
    __local State shared[GROUP];
    SEEK(partials);
    EACH_OWN(own) {
        Place found, *place = &found;
        find_place(place, &r, 1, own);
        State state = START();
        for (int split = place->member; place->active && split < r.splits; split += place->members) {
            State other;
            EACH_SLOT(s) other.slot[s] = PARTIAL(split, s);
            set_state(&state, MERGE(state, other));
        }
        MERGE_MEMBERS(state);
        if (place->active && place->member == 0) WRITE_RESULTS(state)
    }
}
