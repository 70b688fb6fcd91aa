// For a kernel that does several jobs in one launch, each with groups of its own and a slot among the
// arguments: `x` and `out` of each slot, and a struct `jobs`. The group's job is the last that starts before
// it.

#define JOB_PARAMETERS(i) TENSOR(T, x##i), TENSOR(T, out##i),

// The whole group makes the same choices, so on a GPU this is scalar code. With branches, NVIDIA's compiler
// would index the jobs instead, and for that copy them to memory.
INLINE int pick(bool is_new, int new_value, int old_value) { return is_new ? new_value : old_value; }
#define TAKE(field, i) field = pick(jobs.at[i].first_group <= group, jobs.at[i].field, field)
#define TAKE_TENSORS(i)                            \
    if (i == 0 || jobs.at[i].first_group <= group) \
        x = x##i, x_offset = x##i##_offset, out = out##i, out_offset = out##i##_offset;
