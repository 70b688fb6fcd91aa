// A kernel cannot raise, so it skips a bad value and reports it. The Driver raises at its next wait.

// The order is that of _FAULTS in opencl/driver.py, which has the messages.
enum { BAD_LABEL = 1, BAD_INDEX, BAD_LENGTH, BAD_BINARY_LABEL, BLANK_LABEL, NOT_POSITIVE_DEFINITE };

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
