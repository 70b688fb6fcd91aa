// A kernel cannot raise, so it skips a bad value and reports it. The Driver raises at its next wait.

enum { FAULT_KINDS };  // from opencl/faults.py, which has the messages

typedef struct {
    int kind, unused;
    long value, limit;
} Fault;

INLINE void report_fault(__global Fault *fault, int kind, long value, long limit) {
    if (atomic_cmpxchg(&fault->kind, 0, kind) == 0) {
        fault->value = value;
        fault->limit = limit;
    }
}
