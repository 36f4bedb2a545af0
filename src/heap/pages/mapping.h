/* The pages of a large block, with a guard page on each side: units of the pool if the cache could take them,
 * and otherwise a mapping of their own. Whoever has the struct has the pages. */
#ifndef GH_HEAP_PAGES_MAPPING_H
#define GH_HEAP_PAGES_MAPPING_H

#include "heap/layout.h"

struct gh_large_mapping {
    uintptr_t start; /* after the first guard page */
    size_t bytes;
    bool guarded;                      /* the guard page after it is in place */
    enum gh_unmap_reason unmap_reason; /* GH_UNMAP_REASON_COUNT if it is in the pool's arenas */
};

enum gh_contents { GH_ANY_CONTENTS, GH_ZEROES, GH_FRESH_PAGES };

/* With `is_own` it counts as too large for the cache, whatever its size. */
bool gh_mapping_create(struct gh_large_mapping *mapping, size_t bytes, enum gh_contents contents,
                       bool is_own);
/* `canary` is where its block's was, or 0. */
void gh_mapping_destroy(const struct gh_large_mapping *mapping, uintptr_t canary);
/* Keeps the contents, and may move them. On failure the mapping is where it was, perhaps without its guard.
 */
bool gh_mapping_resize(struct gh_large_mapping *mapping, size_t bytes);
/* For one of its own: drops the pages and the commit charge, and keeps the addresses inaccessible. */
bool gh_mapping_seal(const struct gh_large_mapping *mapping);

GH_INLINE bool gh_mapping_is_pooled(const struct gh_large_mapping *mapping) {
    return mapping->unmap_reason == GH_UNMAP_REASON_COUNT;
}

#endif
