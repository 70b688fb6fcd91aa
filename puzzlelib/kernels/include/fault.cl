// A kernel cannot raise, so it skips a bad value and reports it. The Driver raises at its next wait.

// From opencl/faults.py, which reads the kind, the value and its limit, and has the messages.
enum { FAULT_KINDS };

typedef struct {
    FAULT_FIELDS
} Fault;

INLINE void report_fault(__global Fault *fault, int kind, long value, long limit) {
    if (atomic_cmpxchg(&fault->kind, 0, kind) == 0) {
        fault->value = value;
        fault->limit = limit;
    }
}
