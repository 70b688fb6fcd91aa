// Persistent workers: on the CPU schedule, one for each core takes tasks from an atomic counter, the ticket.

// The next task, or -1. Every worker gets one -1, and the last resets the counter for the next launch.
INLINE int next_task(__global int *ticket, int tasks) {
    const int index = atomic_inc(ticket);
    if (index == tasks + get_global_size(0) - 1) atomic_xchg(ticket, 0);
    return index < tasks ? index : -1;
}

// Where tasks are many, a worker takes several neighbours at once, since each prefetches for the next.
#define EACH_DRAWN(index, ticket, tasks)                                                              \
    for (int run = clamp((tasks) / (16 * (int)get_global_size(0)), 1, 16), drawn;                     \
         (drawn = next_task(ticket, CEIL_DIV(tasks, run))) >= 0;)                                     \
        NO_UNROLL for (int index = drawn * run; index < MIN((drawn + 1) * run, tasks); index++)
