/* What malloc and the C++ operators share: the fast paths inlined, and the general path behind them, which
 * joins the heap to the profiler and to the reports of misuse. */
#ifndef GH_ENTRY_ALLOCATE_H
#define GH_ENTRY_ALLOCATE_H

#include "entry/misuse.h"
#include "heap/fast.h"
#include "heap/strict.h"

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
void gh_deallocate(struct gh_call call, void *pointer, struct gh_claim claim);
/* For a pointer that is not NULL and a size that is not 0. On NULL the block is as it was. */
void *gh_reallocate(struct gh_call call, void *pointer, size_t size_bytes);

/* From now on every block that is allocated or resized is shown to `observer`, with no lock held. */
typedef void (*gh_observer)(uintptr_t block, size_t size_bytes, const void *caller);
void gh_observe_allocations(gh_observer observer);

/* Whether the program has its own operator new or delete, of any form. Defined with the operators. */
bool gh_operators_are_replaced(void);

/* False if the general path is needed. */
GH_INLINE bool gh_allocate_fast(size_t size_bytes, enum gh_family family, void **block) {
    if (GH_UNLIKELY(!gh_fast_serves(size_bytes)))
        return false;
    return gh_fast_pop(gh_fast_bin(size_bytes), size_bytes, (uint16_t)(size_bytes + gh_family_state(family)),
                       block);
}

/* The fast path with a refill, and then the general one. `alignment` is a power of two. */
GH_INLINE void *gh_allocate_somehow(struct gh_call call, size_t size_bytes, size_t alignment,
                                    enum gh_family family) {
    /* The class for a multiple of the alignment is one too, and slots are aligned as their size is. */
    size_t padded_bytes = gh_align_up(size_bytes + GH_CANARY_BYTES, alignment) - GH_CANARY_BYTES;
    void *block;
    if (GH_LIKELY(size_bytes < GH_SLOT_MAX_BYTES &&
                  gh_refill_and_pop(padded_bytes, size_bytes, family, &block)))
        return block;
    if (GH_PEEK(gh_mode.plainly_strict) && alignment <= GH_MIN_ALIGNMENT &&
        (block = gh_strict_allocate(size_bytes, family)))
        return block;
    return gh_allocate(call, size_bytes, alignment, family, false);
}

/* False if the general path is needed. `size_bytes` counts only if `sized`. */
GH_INLINE bool gh_deallocate_fast(void *pointer, enum gh_family family, bool sized, size_t size_bytes) {
    struct gh_fast_slot slot;
    if (GH_UNLIKELY(!gh_fast_check(pointer, family, &slot) || (sized && slot.size_bytes != size_bytes)))
        return false;
    gh_free_slot((uintptr_t)pointer, &slot);
    return true;
}

/* For a checked slot. */
void gh_deallocate_strictly(struct gh_call call, void *pointer, const struct gh_fast_slot *slot);

/* What is left over after that, which is mostly NULL, a slot above 8 KiB, or any under strict hardening. */
GH_INLINE void gh_deallocate_somehow(struct gh_call call, void *pointer, struct gh_claim claim) {
    if (!pointer)
        return;
    struct gh_fast_slot slot;
    bool strict = GH_PEEK(gh_mode.plainly_strict) && gh_this_heap->quarantine;
    if (!(strict || gh_fast_serves(0)) || claim.alignment || !gh_wide_check(pointer, claim.family, &slot) ||
        (claim.sized && slot.size_bytes != claim.size_bytes))
        gh_deallocate(call, pointer, claim);
    else if (strict)
        gh_deallocate_strictly(call, pointer, &slot);
    else
        gh_free_slot((uintptr_t)pointer, &slot);
}

#endif
