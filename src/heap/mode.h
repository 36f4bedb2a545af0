/* What the options and the program have asked of the heap, and the gates that send calls from the fast
 * paths to the general one whenever more than the default is needed. */
#ifndef GH_HEAP_MODE_H
#define GH_HEAP_MODE_H

#include "heap/classes.h"
#include "heap/heap.h"

enum { GH_FAST_STEPS = GH_FAST_SLOT_BYTES / GH_MIN_ALIGNMENT };

struct gh_mode {
    _Alignas(64) size_t fast_below_bytes; /* the gate of allocation: 0 is closed */
    uintptr_t leaf_mask;                  /* the gate of free: 0 is closed */
    bool plainly_strict;                  /* the gate of the short cuts for strict hardening */
    bool strict;                          /* these two never change after start-up */
    bool quarantine;
    bool paused;
    bool observed;
    enum gh_fill fill;
    uint16_t bin_offsets[GH_FAST_STEPS]; /* in a thread heap, by the slot size that is needed */
};

extern GH_HIDDEN struct gh_mode gh_mode;

void gh_mode_start(void);

#endif
