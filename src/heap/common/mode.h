/* What the options and the program have asked of the heap, and the gates that send calls from the fast
 * paths to the general one whenever more than the default is needed. */
#ifndef GH_HEAP_COMMON_MODE_H
#define GH_HEAP_COMMON_MODE_H

#include "heap/common/classes.h"
#include "heap/common/types.h"

enum { GH_FAST_STEPS = GH_FAST_SLOT_BYTES / GH_MIN_ALIGNMENT };

struct gh_mode {
    _Alignas(64) size_t fast_below_bytes; /* the gate of allocation: 0 is closed */
    uintptr_t fast_end;                   /* the gate of free, an address: 0 is closed */
    bool plain;                           /* the gate of the second attempt at either */
    bool strict;                          /* these two never change after start-up */
    bool quarantine;
    bool paused;
    bool observed;
    bool coarse;    /* the heap is small and locked, so it uses few size classes */
    bool pools_all; /* M_MMAP_MAX is 0 */
    enum gh_fill fill;
    uintptr_t covered_end; /* a leaf has descriptors for all of its addresses below this */
    uint64_t kept_bytes;   /* of free pages, whatever the release policy says: M_TRIM_THRESHOLD */
    uint16_t bin_offsets[GH_FAST_STEPS]; /* in a thread cache, by the slot size that is needed */
    size_t most_guarded;                 /* live blocks */
};

extern GH_HIDDEN struct gh_mode gh_mode;

void gh_mode_start(void);

void gh_mode_set_covered_end(uintptr_t end);
void gh_mode_set_coarse(bool coarse);
void gh_mode_set_fill(enum gh_fill fill);
/* From now on no allocation takes the fast path. */
void gh_mode_set_observed(void);
/* With every lock held: makes other threads' calls wait, fast paths included, or lets them go on. */
void gh_mode_set_paused(bool paused);

/* The class that serves a request whose own is `size_class`, which may be 0. */
GH_INLINE unsigned gh_serving_class(unsigned size_class, size_t size_bytes) {
    return GH_UNLIKELY(GH_PEEK(gh_mode.coarse)) && size_class ? gh_coarse_class(size_class, size_bytes)
                                                              : size_class;
}

/* The size whose class has room for this one and a canary of the mode's length. A thread's first call
 * asks while another may be starting the heap; it has no cache yet, so the answer serves no block. */
GH_INLINE size_t gh_padded_size(size_t size_bytes) {
    return size_bytes + (GH_LOAD(gh_mode.strict) && size_bytes <= GH_SLOT_MAX_BYTES ? GH_CANARY_BYTES : 0);
}

GH_INLINE unsigned gh_class_for(const struct gh_request *request) {
    unsigned size_class = gh_class_of(gh_padded_size(request->size_bytes), request->alignment);
    return size_class && gh_slot_can_hold(gh_slot_bytes(size_class), request->size_bytes)
               ? gh_serving_class(size_class, request->size_bytes)
               : 0;
}

#endif
