#include "heap/core.h"

#include "base/options.h"
#include "heap/fast.h"

#include <string.h>

void core_start(void) {
    gh_options_load(NULL);
    gh_heap_start();
}

void *core_allocate(size_t size_bytes, size_t alignment, bool zeroed) {
    void *pointer;
    if (!zeroed && alignment <= GH_MIN_ALIGNMENT &&
        gh_refill_and_pop(size_bytes, size_bytes, GH_FAMILY_MALLOC, &pointer))
        return pointer;
    struct gh_request request = {.size_bytes = size_bytes,
                                 .alignment = GH_MAX(alignment, (size_t)GH_MIN_ALIGNMENT),
                                 .family = GH_FAMILY_MALLOC,
                                 .zeroed = zeroed};
    request.sampled = gh_heap_sample_due(&request) != 0;
    struct gh_block block;
    return gh_heap_allocate(&request, &block) == GH_FAULT_NONE ? (void *)block.address : NULL;
}

enum gh_fault core_free(void *pointer) {
    struct gh_fast_slot slot;
    if (gh_fast_check(pointer, GH_FAMILY_MALLOC, &slot) ||
        (gh_fast_serves(0) && gh_wide_check(pointer, GH_FAMILY_MALLOC, &slot))) {
        gh_free_slot((uintptr_t)pointer, &slot);
        return GH_FAULT_NONE;
    }
    struct gh_block block;
    enum gh_fault fault = gh_heap_find((uintptr_t)pointer, &block);
    if (fault)
        return fault;
    return gh_heap_canary_is_intact(&block) ? gh_heap_free(&block) : GH_FAULT_OVERFLOW;
}

void *core_reallocate(void *pointer, size_t size_bytes) {
    struct gh_block block;
    if (gh_heap_find((uintptr_t)pointer, &block))
        return NULL;
    if (gh_heap_resize(&block, size_bytes)) {
        gh_heap_resample(&block);
        return (void *)block.address;
    }
    void *moved = core_allocate(size_bytes, 0, false);
    if (moved)
        memcpy(moved, pointer, GH_MIN(size_bytes, block.size_bytes));
    return moved && core_free(pointer) == GH_FAULT_NONE ? moved : NULL;
}

size_t core_size_of(void *pointer) {
    struct gh_block block;
    return gh_heap_find((uintptr_t)pointer, &block) ? SIZE_MAX : block.size_bytes;
}

uint64_t core_popped(void) {
    uint64_t popped = gh_heap_books.runs_popped + gh_heap_books.large.allocations;
    for (const struct gh_thread_heap *heap = gh_heap_books.thread_heaps; heap; heap = heap->next)
        for (unsigned size_class = 0; size_class < GH_CLASS_COUNT; size_class++)
            popped += gh_bin_popped(&heap->bins[size_class]);
    return popped;
}
