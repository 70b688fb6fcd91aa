// Sums within a work-group, in a fixed order.

// `name(value, shared)` gives every work-item the sum of all `items` values. All of them must call it, and
// `shared` is not free again before the next barrier.
#define DEFINE_GROUP_SUM(name, type, items)                                   \
    INLINE type name(type value, __local type *shared) {                      \
        if (items == 1) return value;                                         \
        const int id = get_local_id(0);                                       \
        shared[id] = value;                                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                         \
        for (int distance = items / 2; distance > 0; distance /= 2) {         \
            if (id < distance) shared[id] += shared[id + distance];           \
            barrier(CLK_LOCAL_MEM_FENCE);                                     \
        }                                                                     \
        return shared[0];                                                     \
    }
