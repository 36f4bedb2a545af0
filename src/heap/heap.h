/* The heap's general path: every size, every option and every check. heap/fast.h has the short cuts for the
 * common case, and heap/layout.h the design.
 *
 * The heap reports nothing and calls nothing above it: a misuse is a value that it returns. */
#ifndef GH_HEAP_HEAP_H
#define GH_HEAP_HEAP_H

#include "heap/layout.h"

struct gh_request {
    size_t size_bytes;
    size_t alignment; /* a power of two, at least GH_MIN_ALIGNMENT */
    enum gh_family family;
    bool zeroed;
    bool sampled;
    bool isolated; /* page-aligned on fresh pages, with an unused page after it */
};

/* A block, as the books describe it. */
struct gh_block {
    uintptr_t address;
    size_t size_bytes; /* as requested */
    size_t room_bytes; /* of its slot, run or mapping, from `address` on */
    struct gh_unit *unit;
    uint16_t *state;
    enum gh_family family;
    bool sampled;
};

enum gh_fault {
    GH_FAULT_NONE,
    GH_FAULT_FOREIGN,  /* the heap knows no block there */
    GH_FAULT_INTERIOR, /* inside the block or slot that is described */
    GH_FAULT_FREED,
    GH_FAULT_OVERFLOW,
    GH_FAULT_WRITE_AFTER_FREE,
};

/* After the options are loaded, and before any other function here. */
void gh_heap_start(void);

/* Counts the request towards the next sample. If it is that sample, gives the size that its chance was based
 * on, and the caller sets `sampled`; otherwise 0. */
size_t gh_heap_sample_due(const struct gh_request *request);

/* Sets the address in `block`, to 0 if there is no memory. On a fault `block` describes the damaged slot. */
enum gh_fault gh_heap_allocate(const struct gh_request *request, struct gh_block *block);

/* The one validation of a pointer: that a live block starts there. Takes no lock and reads no block. */
enum gh_fault gh_heap_find(uintptr_t address, struct gh_block *block);
/* The live block that holds the byte at any address, or false. Takes no lock; it may miss a large block
 * while another is allocated or freed. */
bool gh_heap_block_at(uintptr_t address, struct gh_block *block);
bool gh_heap_canary_is_intact(const struct gh_block *block);

/* For a block that gh_heap_find gave. On a fault `block` describes the block at fault, which may be another
 * that left the quarantine. */
enum gh_fault gh_heap_free(struct gh_block *block);
/* Gives a block a new size without a copy, if it can. A large block may move. */
bool gh_heap_resize(struct gh_block *block, size_t size_bytes);
/* After that, decides whether the block is sampled at its new size, as gh_heap_sample_due does. */
size_t gh_heap_resample(struct gh_block *block);

enum gh_fill { GH_FILL_NONE, GH_FILL_ZERO, GH_FILL_PATTERN };
void gh_heap_set_fill(enum gh_fill fill);
/* From now on no allocation takes the fast path. */
void gh_heap_set_observed(void);

/* Calls `visit` for each live block that starts in [start, end). Every lock must be held. */
void gh_heap_iterate(uintptr_t start, uintptr_t end, void (*visit)(const struct gh_block *, void *),
                     void *context);

#ifdef GH_CHECKED
/* Checks all the books against each other, and every canary. Other threads must be outside the heap. Gives
 * NULL, or what is wrong. */
GH_EXPORT const char *gh_heap_validate(void);
#endif

/* Take and drop every lock of the heap. In between, the caller sets gh_holds_all_locks. */
void gh_heap_lock_all(void);
void gh_heap_unlock_all(void);
/* With every lock held: makes other threads' calls wait, fast paths included, or lets them go on. */
void gh_heap_set_paused(bool paused);
/* Draws new secrets. With `had_threads`, and every lock still held, also takes over the other threads' heaps.
 */
void gh_heap_restart_in_child(bool had_threads);

#endif
