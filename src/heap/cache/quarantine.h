/* The quarantine: a queue in each cache of blocks that are freed but may not be used again yet, under the
 * cache's lock.
 *
 * Scudo's options bound it by bytes. Under strict hardening a slot is also wiped as it enters and must still
 * be zero as it leaves, a run or large block is made inaccessible, and nothing leaves before the thread has
 * made GH_STRICT_ALLOCATIONS more allocations, unless it frees so much meanwhile that the queue overflows.
 *
 * All queues draw on one cap. What a queue cannot keep, because the cap is reached or its thread is idle or
 * has ended, waits on in a common queue of fixed size. */
#ifndef GH_HEAP_CACHE_QUARANTINE_H
#define GH_HEAP_CACHE_QUARANTINE_H

#include "heap/common/types.h"

enum { GH_STRICT_ALLOCATIONS = 64 };

/* Guards the common queue. */
extern GH_HIDDEN struct gh_lock gh_quarantine_lock;
/* A slot that was found written to, or 0. It never leaves the quarantine, and the next slow path reports it.
 */
extern GH_HIDDEN uintptr_t gh_quarantine_damaged;

bool gh_quarantine_wants(const struct gh_block *block);
/* Frees the block; `cache` may be NULL. False if a simultaneous free came first. */
bool gh_quarantine_put(struct gh_thread_cache *cache, const struct gh_block *block);
/* Whether half of the cap is drawn, so that idle threads should hand theirs over. */
bool gh_quarantine_is_crowded(void);
/* Moves a cache's blocks to the common queue. */
void gh_quarantine_hand_over(struct gh_thread_cache *cache);
/* Lets every block of this queue and the common one leave, because memory has run out. */
void gh_quarantine_drain(struct gh_thread_cache *cache);
/* For a cache whose queue may be half updated: those blocks stay in quarantine for good. */
void gh_quarantine_abandon(struct gh_thread_cache *cache);

#endif
