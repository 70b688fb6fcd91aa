// For kernels that fold a short row and then use it again: the row is read once, and held in private arrays.
// On a GPU those are the registers of a team of work-items, whose members take the row's vectors in turn.
// On a CPU a team is one work-item, and they are its stack. A team does `turns` rows, one after another.

typedef struct {
    int count, length;
    int team_bits, held;  // a team has 2^team_bits members, and each holds that many vectors
    int teams, turns;
} Rows;

// HELD, from rows.py, is the size of the arrays. EACH_SLOT has no branch, so it may contain a barrier, but on
// a GPU it also visits the vectors past the row's end.
#if GPU
#define EACH_SLOT(rows, j) UNROLL for (int j = 0; j < HELD; j++)
#else
#define EACH_SLOT(rows, j) for (int j = 0; j < (rows).held; j++)
#endif
#define EACH_HELD(rows, j) EACH_SLOT(rows, j) if (j < (rows).held)

typedef struct {
    int number, member, bits;
} Team;

INLINE Team find_team(const Rows *rows) {
    const int bits = GPU ? rows->team_bits : 0, id = get_global_id(0);
    return (Team){id >> bits, id & ((1 << bits) - 1), bits};
}

// The place in the row of a member's vector j.
INLINE int column_of(Team team, int j) { return (team.member + (j << team.bits)) * VEC_SIZE; }

typedef struct {
    int number, start;
    int length;  // 0 in a turn without a row, which a team still goes through for the sake of the barriers
} Row;

// On a GPU neighbouring teams take neighbouring rows. On a CPU one team does.
INLINE Row find_row(const Rows *rows, Team team, int turn) {
    const uint number = GPU ? (uint)turn * rows->teams + team.number : (uint)team.number * rows->turns + turn;
    const bool exists = team.number < rows->teams && number < rows->count;
    return (Row){exists ? number : 0, exists ? number * rows->length : 0, exists ? rows->length : 0};
}

INLINE uint mask_of(Row row, Team team, int j) { return prefix_mask(row.length - column_of(team, j)); }

#define LOAD_HELD(p, row, team, j) LOAD(T, p + row.start + column_of(team, j), 1, mask_of(row, team, j))
#define STORE_HELD(p, row, team, j, v) \
    STORE(T, p + row.start + column_of(team, j), 1, mask_of(row, team, j), v)

typedef CAT(real, 2) pair;

#define FOLD(maximum, a, b) ((maximum) ? MAX(a, b) : (a) + (b))

// Gives every member the sums, or the maxima, of all the team's components of a and of b. The whole group must
// call it. `shared` has 2 * GROUP entries: its halves alternate, so no barrier is needed between two calls.
INLINE pair fold_team(const bool maximum, realv a, realv b, Team team, __local pair *shared) {
    realv both = FOLD(maximum, (realv)(a.lo, b.lo), (realv)(a.hi, b.hi));
    UNROLL for (int width = VEC_SIZE / 2; width > 1; width >>= 1)
        both = FOLD(maximum, (realv)(both.even, both.even), (realv)(both.odd, both.odd));
    pair result = both.s01;
#if GPU
    // The team as a square: its first line folds the columns, then everyone folds that line.
    const int id = get_local_id(0), side = 1 << team.bits / 2;
    shared[id] = result;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team.member < side) {
        for (int i = side; i < 1 << team.bits; i += side) result = FOLD(maximum, result, shared[id + i]);
        shared[GROUP + id] = result;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const __local pair *line = shared + GROUP + id - team.member;
    result = line[0];
    for (int i = 1; i < side; i++) result = FOLD(maximum, result, line[i]);
#endif
    return result;
}

INLINE pair team_sums(realv a, realv b, Team team, __local pair *shared) {
    return fold_team(false, a, b, team, shared);
}
