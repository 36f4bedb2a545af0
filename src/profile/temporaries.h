/* Thins the samples of Python code that makes only temporaries: they are dear, and say little of what is
 * held.
 *
 * A maker is one instruction of Python's with one caller of the allocator. It is thinned only while none of
 * the blocks that the heap picked for it is alive, sampled or not. So the live totals lack one pick of it at
 * most, and need no further weight. A thinned sample is *owed* that until it is freed, for the allocated
 * totals; otherwise one temporary would be megabytes of live heap.
 *
 * In a flood of temporaries, even finding the maker of each pick is dear. So while every pick is one, the
 * heap makes the first halvings of the chance *blind*, for blocks of the sizes that such a flood needs.
 *
 * Threads share the tables without a lock: a lost update changes only how often a maker is sampled, and every
 * sample has the weight of its own chance. */
#ifndef GH_PROFILE_TEMPORARIES_H
#define GH_PROFILE_TEMPORARIES_H

#include "base/compiler.h"

enum { GH_THINNED_OUT = -1 };
enum { GH_BLIND_HALVINGS = 2, GH_BLIND_FROM_BYTES = 64 << 10, GH_BLIND_BELOW_BYTES = 512 << 10 };

extern GH_HIDDEN bool gh_is_flooded;

/* How often the bytes that the block counts towards the gap are to be halved. */
GH_INLINE unsigned gh_blind_halvings(size_t size_bytes) {
    return size_bytes >= GH_BLIND_FROM_BYTES && size_bytes < GH_BLIND_BELOW_BYTES && GH_LOAD(gh_is_flooded)
               ? GH_BLIND_HALVINGS
               : 0;
}

/* The calling thread's, or 0 outside Python code. */
uint64_t gh_maker(const void *caller);
/* Draws among the blocks that the heap picked. For a temporary, gives how often its chance was halved, the
 * `blind` times included, or GH_THINNED_OUT. For any other block, 0. */
int gh_maker_draw(uint64_t maker, uintptr_t block, size_t size_bytes, unsigned blind);
/* Before each of its samples is added. */
void gh_maker_note(uint64_t maker, uint32_t site);
/* When a block that the heap picked is freed. True if it was thinned out. */
bool gh_maker_forget(uintptr_t block);

#endif
