/* The heap's general path: every size, every option and every check. heap/fast.h has the short cuts for the
 * common case, and heap/layout.h the design. Below it are three tiers, whose calls go down only: cache/,
 * spans/ and pages/.
 *
 * The heap reports nothing and calls nothing above it: a misuse is a value that it returns. */
#ifndef GH_HEAP_HEAP_H
#define GH_HEAP_HEAP_H

#include "heap/common/types.h"

/* After the options are loaded, and before any other function here. */
void gh_heap_start(void);

/* The second attempt at a slot that is not sampled, with a refill. NULL if it needs the whole general path.
 */
void *gh_heap_allocate_slot(unsigned size_class, size_t size_bytes, enum gh_family family);

/* There are this many candidates for each block that `guard_bytes` asks for, so that the caller can be
 * choosy. */
enum { GH_CANDIDATES_PER_GUARD = 4 };

struct gh_draw {
    size_t charged_bytes; /* if it is a sample, the size that its chance was based on; otherwise 0 */
    bool may_guard;
    bool ends_gap;
};

/* Counts the request towards the next sample and the next guarded block. The caller completes the request. A
 * block that is no slot counts towards the sample with its bytes halved `halvings` times. */
struct gh_draw gh_heap_draw(const struct gh_request *request, unsigned halvings);

/* Sets the address in `block`, to 0 if there is no memory. On a fault `block` describes the damaged slot. */
enum gh_fault gh_heap_allocate(const struct gh_request *request, struct gh_block *block);

/* The validation of a pointer: that a live block starts there. It reads no block, and takes a lock only
 * for a guarded one. */
enum gh_fault gh_heap_find(uintptr_t address, struct gh_block *block);
/* The live block that holds the byte at any address, or false. It may miss a large block
 * while another is allocated or freed. */
bool gh_heap_block_at(uintptr_t address, struct gh_block *block);
bool gh_heap_canary_is_intact(const struct gh_block *block);
/* For an address that faulted: whether the heap made it inaccessible. `block` is then the one that the access
 * was probably meant for, with address 0 if none is known. Takes no lock. */
bool gh_heap_explain_fault(uintptr_t address, bool is_unmapped, struct gh_block *block);
/* The slot that lies `slots` after a slot in its span, live or not. False if there is none. */
bool gh_heap_neighbour(const struct gh_block *block, ptrdiff_t slots, struct gh_block *neighbour);

/* For a block that gh_heap_find gave. On a fault `block` describes the block at fault, which may be another
 * that left the quarantine. */
enum gh_fault gh_heap_free(struct gh_block *block);
/* The rest of a free that the fast path left half done. On a fault `block` describes the slot. */
enum gh_fault gh_heap_finish_free(struct gh_block *block);
/* For a fast path whose gh_cache_count_call said so. Gives its argument back. */
void *gh_heap_tick(void *result);

/* Copies the start of a block that is about to be freed. A long one loses its pages on the way. */
void gh_heap_copy_out(const struct gh_block *block, void *copy, size_t bytes);
/* Gives a block a new size without a copy, if it can. A large block may move. */
bool gh_heap_resize(struct gh_block *block, size_t size_bytes);
/* After that, decides whether the block is sampled at its new size, as gh_heap_draw does. */
size_t gh_heap_resample(struct gh_block *block);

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

#endif
