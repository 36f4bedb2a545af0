/* Spares the walk of the stack for Python code that makes only temporaries: those are most of its samples,
 * and say little of what is held. No sample is left out.
 *
 * A maker is one caller of the allocator, at one depth of the native stack, under one whole stack of
 * Python's. Once its walks have given one site many times in a row, with none of that site's samples alive,
 * most of its samples get that site without a walk. A live one ends that.
 *
 * In a *flood* of temporaries, even that is dear. So while every sample is one, blocks of the sizes that a
 * flood needs count less towards the gap, and their weights follow.
 *
 * Threads share the state without a lock: a lost update changes only how often a stack is walked. */
#ifndef GH_PROFILE_TEMPORARIES_H
#define GH_PROFILE_TEMPORARIES_H

#include "base/compiler.h"

enum { GH_FLOOD_HALVINGS = 2, GH_FLOOD_FROM_BYTES = 64 << 10, GH_FLOOD_BELOW_BYTES = 512 << 10 };

extern GH_HIDDEN bool gh_is_flooded;

/* How often the bytes that the block counts towards the gap are to be halved. */
GH_INLINE unsigned gh_flood_halvings(size_t size_bytes) {
    return size_bytes >= GH_FLOOD_FROM_BYTES && size_bytes < GH_FLOOD_BELOW_BYTES && GH_LOAD(gh_is_flooded)
               ? GH_FLOOD_HALVINGS
               : 0;
}

/* The calling thread's, or 0 outside Python code. */
uint64_t gh_maker(const void *caller);
/* For each sample, which stands for so many bytes. Gives its site, or 0 if the stack is to be walked. */
uint32_t gh_maker_site(uint64_t maker, uint64_t bytes);
/* After a walk, and before its sample is added. */
void gh_maker_note(uint64_t maker, uint32_t site);

#endif
