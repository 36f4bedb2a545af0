/* What the options and the program have asked of the heap, and the gates that send calls from the fast
 * paths to the general one whenever more than the default is needed. */
#ifndef GH_HEAP_COMMON_MODE_H
#define GH_HEAP_COMMON_MODE_H

#include "heap/common/classes.h"
#include "heap/common/types.h"

enum { GH_FAST_STEPS = GH_FAST_SLOT_BYTES / GH_MIN_ALIGNMENT };

struct gh_mode {
    _Alignas(64) size_t fast_below_bytes; /* the gate of allocation: 0 is closed */
    size_t fast_leaves;                   /* the gate of free: 0 is closed */
    bool plain;                           /* the gate of the second attempt at either */
    bool strict;                          /* these two never change after start-up */
    bool quarantine;
    bool paused;
    bool observed;
    enum gh_fill fill;
    uint16_t bin_offsets[GH_FAST_STEPS]; /* in a thread cache, by the slot size that is needed */
};

extern GH_HIDDEN struct gh_mode gh_mode;

void gh_mode_start(void);

void gh_mode_set_fill(enum gh_fill fill);
/* From now on no allocation takes the fast path. */
void gh_mode_set_observed(void);
/* With every lock held: makes other threads' calls wait, fast paths included, or lets them go on. */
void gh_mode_set_paused(bool paused);

#endif
