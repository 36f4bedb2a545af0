/* The quarantine: a queue in each thread heap of blocks that are freed but may not be used again yet. Only
 * the heap's thread touches it.
 *
 * Scudo's options bound it by bytes. Under strict hardening a slot is also wiped as it enters and must still
 * be zero as it leaves, a run or large block is made inaccessible, and nothing leaves before the thread has
 * made GH_STRICT_ALLOCATIONS more allocations, unless it frees so much meanwhile that the queue overflows. */
#ifndef GH_HEAP_QUARANTINE_H
#define GH_HEAP_QUARANTINE_H

#include "heap/heap.h"

enum { GH_STRICT_ALLOCATIONS = 64 };

bool gh_quarantine_wants(const struct gh_block *block);
/* Frees the block. `heap` may be NULL, and then it is not held. On a fault `block` describes the one at
 * fault. */
enum gh_fault gh_quarantine_put(struct gh_thread_heap *heap, struct gh_block *block);
/* Lets every block leave, because memory has run out. */
enum gh_fault gh_quarantine_drain(struct gh_thread_heap *heap, struct gh_block *block);

/* The same as gh_quarantine_put, for a slot that is not sampled, in a thread that has a quarantine. */
enum gh_fault gh_quarantine_put_slot(struct gh_thread_heap *heap, uintptr_t address, uint16_t *state,
                                     uint32_t slot_bytes, struct gh_block *block);

GH_INLINE bool gh_slot_is_wiped(uintptr_t address, size_t slot_bytes) {
    typedef uint64_t pair __attribute__((vector_size(16)));
    const pair *pairs = (const pair *)address;
    size_t last = slot_bytes / sizeof(pair) - 1;
    /* Most slots are 64 bytes or less, and get by without a loop whose length the processor must guess. */
    pair any = pairs[0] | pairs[last / 2] | pairs[(last + 1) / 2] | pairs[last];
    if (last > 3)
        for (size_t i = 1; i < last; i += 2)
            any |= pairs[i] | pairs[i + 1];
    return (any[0] | any[1]) == 0;
}

#endif
