/* What malloc and the C++ operators share: the fast paths inlined, and the general path behind them, which
 * joins the heap to the profiler and to the reports of misuse. */
#ifndef GH_ENTRY_ALLOCATE_H
#define GH_ENTRY_ALLOCATE_H

#include "entry/misuse.h"
#include "heap/cache/history.h"
#include "heap/fast.h"

/* What a call that frees says about its block. */
struct gh_claim {
    enum gh_family family;
    bool sized;
    size_t size_bytes;
    size_t alignment; /* or 0 */
};

/* NULL if there is no memory; errno is the caller's to set. */
void *gh_allocate(struct gh_call call, size_t size_bytes, size_t alignment, enum gh_family family,
                  bool zeroed);
void gh_deallocate_as_claimed(struct gh_call call, void *pointer, const struct gh_claim *claim);
/* A claim that went by value would be copied with a load that waits for every store before it. */
GH_INLINE void gh_deallocate(struct gh_call call, void *pointer, struct gh_claim claim) {
    gh_deallocate_as_claimed(call, pointer, &claim);
}
/* For a pointer that is not NULL and a size that is not 0. On NULL the block is as it was. */
void *gh_reallocate(struct gh_call call, void *pointer, size_t size_bytes);

/* From now on every block that is allocated or resized is shown to `observer`, with no lock held. */
typedef void (*gh_observer)(uintptr_t block, size_t size_bytes, const void *caller);
void gh_observe_allocations(gh_observer observer);
/* Likewise for a block whose addresses may go back to the kernel, before it is freed or resized. */
typedef void (*gh_departure_observer)(uintptr_t block, size_t size_bytes);
void gh_observe_departures(gh_departure_observer observer);

/* Whether the program has its own operator new or delete, of any form. Defined with the operators. */
bool gh_operators_are_replaced(void);

/* False if the general path is needed. */
GH_INLINE bool gh_allocate_fast(size_t size_bytes, enum gh_family family, void **block) {
    return gh_fast_allocate(gh_this_cache, size_bytes, family, block);
}

/* A slot with a refill, and then the general path. `alignment` is a power of two. */
GH_INLINE void *gh_allocate_somehow(struct gh_call call, size_t size_bytes, size_t alignment,
                                    enum gh_family family) {
    if (size_bytes == 0 && GH_LOAD(gh_mode.strict))
        return gh_allocate(call, size_bytes, alignment, family, false);
    /* The class for a multiple of the alignment is one too, and slots are aligned as their size is. */
    size_t padded_bytes =
        gh_align_up(gh_padded_size(size_bytes) + GH_CANARY_BYTES, alignment) - GH_CANARY_BYTES;
    size_t most_bytes = alignment > GH_MIN_ALIGNMENT ? GH_FAST_SLOT_BYTES : GH_SLOT_MAX_BYTES;
    void *block;
    if (GH_LIKELY(size_bytes < most_bytes && padded_bytes <= most_bytes - GH_CANARY_BYTES &&
                  (block = gh_heap_allocate_slot(gh_class_of_size(padded_bytes), size_bytes, family)))) {
        if (gh_mode.strict)
            gh_history_note((uintptr_t)block, false, call.caller);
        return block;
    }
    return gh_allocate(call, size_bytes, alignment, family, false);
}

/* After GH_HALF_FREED. */
void gh_finish_free(struct gh_call call);
/* For a checked block. */
void gh_free_block(struct gh_call call, const char *verb, struct gh_block *block);

/* `size_bytes` is 0 unless `sized`. */
GH_INLINE enum gh_fast_free gh_deallocate_fast(void *pointer, enum gh_family family, bool sized,
                                               size_t size_bytes) {
    /* Where the canary is becomes certain only with the state, and either may miss the cache. */
    __builtin_prefetch((const void *)((uintptr_t)pointer + size_bytes));
    struct gh_block block;
    if (GH_UNLIKELY(!gh_fast_check(pointer, GH_FAST_SLOTS, family, &block) ||
                    (sized && block.size_bytes != size_bytes)))
        return GH_NOT_FREED;
    return gh_fast_free(gh_this_cache, &block);
}

/* What is left over after that, which is mostly NULL, a slot above 8 KiB or for a full bin, or any under
 * strict hardening. */
GH_INLINE void gh_deallocate_somehow(struct gh_call call, void *pointer, struct gh_claim claim) {
    if (!pointer)
        return;
    struct gh_block block;
    if (!GH_PEEK(gh_mode.plain) || claim.alignment ||
        !gh_fast_check(pointer, GH_ALL_SLOTS, claim.family, &block) ||
        (claim.sized && block.size_bytes != claim.size_bytes)) {
        gh_deallocate(call, pointer, claim);
        return;
    }
    enum gh_fast_free result = gh_mode.quarantine ? GH_NOT_FREED : gh_fast_free(gh_this_cache, &block);
    if (result == GH_HALF_FREED) {
        gh_finish_free(call);
    } else if (result == GH_NOT_FREED) {
        struct gh_block copy = block;
        gh_free_block(call, "free", &copy);
    }
}

#endif
