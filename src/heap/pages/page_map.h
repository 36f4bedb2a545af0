/* The page map: from an address to its unit's descriptor, and lists of descriptors.
 *
 * Reading takes no lock. Leaves are added under the map's own lock, and never leave. A leaf takes 4 MiB of
 * addresses, so only the start of the first is mapped until the heap needs more. */
#ifndef GH_HEAP_PAGES_PAGE_MAP_H
#define GH_HEAP_PAGES_PAGE_MAP_H

#include "heap/layout.h"

extern GH_HIDDEN struct gh_leaf *gh_page_map[GH_LEAF_COUNT];
extern GH_HIDDEN struct gh_lock gh_page_map_lock;

/* The addresses of the first leaf that have no descriptors yet. */
extern GH_HIDDEN struct gh_hole {
    uintptr_t start;
    size_t bytes;
} gh_page_map_hole;

/* Plans the first leaf: the addresses that it covers to begin with, and a place where it has room to grow. */
void gh_page_map_start(uintptr_t start, size_t bytes, uintptr_t place);
/* Whether something else took that room, so that the hole stays. */
bool gh_page_map_is_stuck(void);

/* Makes sure that the address has a descriptor. False if there is no memory for that. */
bool gh_page_map_cover(uintptr_t address);
/* For a caller that learns its address only when it is too late to fail: after gh_page_map_reserve has
 * succeeded, one gh_page_map_cover_reserved will. The caller keeps others from doing the same in between. */
bool gh_page_map_reserve(void);
void gh_page_map_cover_reserved(uintptr_t address);

GH_INLINE struct gh_unit *gh_unit_in(struct gh_leaf *leaf, uintptr_t address) {
    return &leaf->units[(uint32_t)address >> GH_UNIT_SHIFT];
}

/* For any address; NULL if the map does not cover it. */
GH_INLINE struct gh_leaf *gh_leaf_find(uintptr_t address) {
    if (address >> GH_LEAF_SHIFT >= GH_LEAF_COUNT ||
        address - gh_page_map_hole.start < GH_ACQUIRE(gh_page_map_hole.bytes))
        return NULL;
    return GH_ACQUIRE(gh_page_map[address >> GH_LEAF_SHIFT]);
}

/* For an address that the map covers. */
GH_INLINE struct gh_unit *gh_unit_at(uintptr_t address) {
    return gh_unit_in(GH_ACQUIRE(gh_page_map[address >> GH_LEAF_SHIFT]), address);
}

/* For an address in any unit of a span. */
GH_INLINE struct gh_unit *gh_span_at(uintptr_t address) {
    struct gh_leaf *leaf = GH_ACQUIRE(gh_page_map[address >> GH_LEAF_SHIFT]);
    return gh_unit_in(leaf, gh_unit_in(leaf, address)->base);
}

GH_INLINE struct gh_arena *gh_arena_at(uintptr_t address) {
    return &GH_ACQUIRE(gh_page_map[address >> GH_LEAF_SHIFT])->arenas[(uint32_t)address / GH_ARENA_BYTES];
}

GH_INLINE struct gh_unit *gh_unit_numbered(uint32_t number) {
    return gh_unit_at((uintptr_t)number << GH_UNIT_SHIFT);
}

GH_INLINE uint32_t gh_unit_number(const struct gh_unit *unit) {
    return (uint32_t)(unit->base >> GH_UNIT_SHIFT);
}

GH_INLINE uintptr_t gh_unit_start(const struct gh_unit *unit) {
    return gh_align_down(unit->base, GH_UNIT_BYTES);
}

GH_INLINE size_t gh_units_to_bytes(size_t units) {
    return units << GH_UNIT_SHIFT;
}

/* A list is the number of its first unit, or 0. Whoever owns the list locks it. */
void gh_list_append(uint32_t *list, struct gh_unit *unit);
void gh_list_remove(uint32_t *list, struct gh_unit *unit);

#endif
