// A test double for libMIOpen and the HIP runtime. It is not MIOpen.
//
// It logs calls, counts what is alive, and fails on request. Its only arithmetic is a softmax on host
// memory, which runs when the stream is synchronised and not before. double.py adds a stub for each other
// function.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char double_log[1 << 16];
int double_alive;        // descriptors, handles, streams and allocations
int double_calls_to_go;  // until the one that fails; 0 for none
int double_status;       // of that one
int double_isolated;     // whether it can reach no memory but that of hipMalloc
size_t double_size;      // the answer to every question for a size

static int called(const char *name) {
    if (strlen(double_log) + strlen(name) + 2 < sizeof double_log) strcat(strcat(double_log, name), " ");
    return double_calls_to_go && --double_calls_to_go == 0 ? double_status : 0;
}

static int create(const char *name, void **object, size_t size) {
    const int status = called(name);
    if (status == 0) *object = calloc(1, size), double_alive++;
    return status;
}

static int destroy(const char *name, void *object) {
    free(object), double_alive--;
    return called(name);
}

#define STUB(name) int name() { return called(#name); }
#define CREATE(name) int name(void **object) { return create(#name, object, 8 * sizeof(int)); }
#define DESTROY(name) int name(void *object) { return destroy(#name, object); }
#define SIZE(name, ...) int name(__VA_ARGS__, size_t *size) { *size = double_size; return called(#name); }
// One algorithm, which writes nothing.
#define FIND(name) \
    int name(void *handle, void *a, void *b, void *c, void *d, void *e, void *f, void *g, int most, int *count) { \
        *count = 1; \
        return called(#name); \
    }

int miopenGetVersion(size_t *major, size_t *minor, size_t *patch) {
    *major = 3, *minor = 1, *patch = 4;
    return 0;
}

int miopenSetTensorDescriptor(int *descriptor, int type, int rank, int *sizes) {
    memcpy(descriptor, sizes, rank * sizeof(int));
    return called("miopenSetTensorDescriptor");
}

#ifdef HIP
#define MOST_BLOCKS 64
static void *blocks[MOST_BLOCKS];
static struct { const float *x; float *y; int outer, channels, inner; } pending;

static void **slot_of(const void *block) {
    for (int i = 0; i < MOST_BLOCKS; i++)
        if (blocks[i] == block) return &blocks[i];
    return NULL;
}

int hipGetDeviceCount(int *count) { return *count = 2, called("hipGetDeviceCount"); }

int hipDeviceGetPCIBusId(char *text, int size, int device) {
    snprintf(text, size, device ? "0000:c3:00.0" : "0000:03:00.0");
    return called("hipDeviceGetPCIBusId");
}

int hipSetDevice(int device) { return called(device ? "hipSetDevice(1)" : "hipSetDevice(0)"); }

int hipMalloc(void **block, size_t size) {
    const int status = create("hipMalloc", block, size);
    if (status == 0) *slot_of(NULL) = *block;
    return status;
}

int hipFree(void *block) { return *slot_of(block) = NULL, destroy("hipFree", block); }

int hipMemcpy(void *to, const void *from, size_t size, int kind) {
    if (!slot_of(kind == 1 ? to : from)) return 1;
    memcpy(to, from, size);
    return called(kind == 1 ? "hipMemcpy(in)" : "hipMemcpy(out)");
}

int miopenSoftmaxForward(void *handle, float *alpha, int *sizes, float *x, float *beta, int *same, float *y) {
    if (!double_isolated || (slot_of(x) && slot_of(y)))
        pending.x = x, pending.y = y, pending.outer = sizes[0], pending.channels = sizes[1], pending.inner = sizes[2];
    return called("miopenSoftmaxForward");
}

int hipStreamSynchronize(void *stream) {
    const int step = pending.inner, length = pending.channels * step;
    for (int row = 0; row < pending.outer * step; row++) {
        const int first = row / step * length + row % step;
        double sum = 0;
        for (int i = first; i < first + length; i += step) sum += exp(pending.x[i]);
        for (int i = first; i < first + length; i += step) pending.y[i] = exp(pending.x[i]) / sum;
    }
    pending.outer = 0;
    return called("hipStreamSynchronize");
}

CREATE(hipStreamCreate)
DESTROY(hipStreamDestroy)
#endif

int miopenGetRNNParamsSize(void *handle, void *net, void *x, size_t *size) {
    *size = double_size;
    return called("miopenGetRNNParamsSize");
}
