// Multi-tensor apply: one launch works on many Tensors of any sizes, each in a buffer of its own.
//
// OpenCL 1.2 cannot keep a pointer in memory, so the buffers arrive as arguments, a slot for each Tensor.
// All else about a Tensor is in a table. A group looks up its Tensor there, picks that slot's pointers, and
// works on one chunk. The whole group takes the same branches, so on a GPU this is scalar code.
// The host defines:
//   SLOTS(X)  X(number) for each slot
//   BANKS(X)  X(number, the PICK_SLOT of its slots) for each BANK slots
//   OWN       the pointers in a slot, 1 to 6: a Tensor, others of its type, and last one of type PARTNER
//   SHARED    further operands, for each of which all Tensors of the launch use parts of one buffer
//   NUMBERS   the settings that each Tensor has
//   CHUNK     the elements for one group

typedef struct {
    long offset[OWN + SHARED];
    int size, first_group;
#if NUMBERS
    real number[NUMBERS];
#endif
} Entry;

// This launch's part of the table.
typedef struct {
    int first, count;
} Entries;

typedef struct {
    __constant Entry *entry;
    int start, size;  // within the Tensor
    __global T *own;
    __global PARTNER *partner;
#if OWN > 2
    __global T *other[OWN - 2];
#endif
} Chunk;

INLINE int find_slot(__constant Entry *entry, int count) {
    int slot = 0;
    NO_UNROLL for (int left = count; left > 1; left -= left / 2) {
        if (entry[slot + left / 2].first_group <= (int)get_group_id(0)) slot += left / 2;
    }
    return slot;
}

// X(slot, number) for each pointer between a slot's first and its last.
#define OTHERS(X, i) CAT(OTHERS_OF_, OWN)(X, i)
#define OTHERS_OF_1(X, i)
#define OTHERS_OF_2(X, i)
#define OTHERS_OF_3(X, i) X(i, 0)
#define OTHERS_OF_4(X, i) OTHERS_OF_3(X, i) X(i, 1)
#define OTHERS_OF_5(X, i) OTHERS_OF_4(X, i) X(i, 2)
#define OTHERS_OF_6(X, i) OTHERS_OF_5(X, i) X(i, 3)
#define OTHER_PARAMETER(i, k) __global T *other##i##_##k,
#define PICK_OTHER(i, k) chunk.other[k] = other##i##_##k,
#define SEEK_OTHER(i, k) chunk.other[k] += chunk.entry->offset[1 + k] + chunk.start;

#if OWN == 1
#define SLOT_PARAMETERS(i) __global T *tensor##i,
#define PICK_SLOT(i) case i: chunk.own = tensor##i; break;
#else
#define SLOT_PARAMETERS(i) __global T *tensor##i, OTHERS(OTHER_PARAMETER, i) __global PARTNER *partner##i,
#define PICK_SLOT(i) case i: chunk.own = tensor##i, OTHERS(PICK_OTHER, i) chunk.partner = partner##i; break;
#endif

// Mesa turns a switch into nested branches, and llvmpipe drops those more than 80 deep.
#define PICK_BANK(i, slots) case i: switch (slot) { slots } break;

// A kernel's parameters end with these.
#define MANY_TENSORS SLOTS(SLOT_PARAMETERS) __constant Entry *table, long table_offset, const Entries entries

// Declares `chunk`, the group's work, with its pointers at the chunk's first element.
#define FIND_CHUNK                                                                            \
    Chunk chunk = {.entry = table + entries.first};                                           \
    const int slot = find_slot(chunk.entry, entries.count);                                   \
    switch (slot / BANK) { BANKS(PICK_BANK) }                                                 \
    chunk.entry += slot;                                                                      \
    chunk.start = ((int)get_group_id(0) - chunk.entry->first_group) * CHUNK;                  \
    chunk.size = MIN(CHUNK, chunk.entry->size - chunk.start);                                 \
    if (OWN > 1) chunk.partner += chunk.entry->offset[OWN - 1] + chunk.start;                 \
    OTHERS(SEEK_OTHER, slot)                                                                  \
    chunk.own += chunk.entry->offset[0] + chunk.start

// Of a member's Tensor that has one element for all chunks: that element, in every component.
#define SINGLE(type, pointer) LOAD(type, (pointer) - chunk.start, 0, FULL_MASK)

// The places of this work-item's vectors among `size` elements. Neighbours touch neighbours.
#define EACH_VECTOR(at, size) \
    NO_UNROLL for (int at = get_local_id(0) * VEC_SIZE; at < (size); at += GROUP * VEC_SIZE)
