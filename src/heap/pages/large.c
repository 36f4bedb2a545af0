#include "heap/pages/large.h"

#include "base/sys.h"
#include "heap/common/mode.h"
#include "heap/pages/large_cache.h"
#include "heap/pages/mapping.h"
#include "heap/pages/page_map.h"

#define LARGE (gh_heap_books.large)

enum { SMALL_GROWING_BYTES = 8 << 20 };

/* Of the mappings that the cache could take. A block that grows past this is no buffer that comes and goes,
 * so it gets a mapping of its own, which grows further without a copy. */
static size_t largest_freed_bytes;

static struct gh_large_mapping mapping_of(const struct gh_unit *large) {
    return (struct gh_large_mapping){large->mapping, large->mapping_bytes, large->guarded,
                                     (enum gh_unmap_reason)large->unmap_reason};
}

static struct gh_unit *enter(uintptr_t address, size_t size_bytes, const struct gh_large_mapping *mapping)
    GH_REQUIRES(LARGE.lock) {
    struct gh_unit *large = gh_unit_at(address);
    large->base = address;
    large->size_bytes = size_bytes;
    large->mapping = mapping->start;
    large->mapping_bytes = mapping->bytes;
    large->guarded = mapping->guarded;
    large->unmap_reason = (uint8_t)mapping->unmap_reason;
    large->isolated = false;
    large->size_class = 0;
    GH_STORE(large->state, 0);
    GH_PUBLISH(large->kind, GH_UNIT_LARGE);
    gh_list_append(&LARGE.live, large);
    GH_STORE(LARGE.listed, LARGE.listed + 1);
    GH_STORE(LARGE.allocated_bytes, LARGE.allocated_bytes + mapping->bytes);
    if (!gh_mapping_is_pooled(mapping))
        GH_STORE(LARGE.own_mapping_bytes, LARGE.own_mapping_bytes + mapping->bytes);
    LARGE.largest_bytes = GH_MAX(LARGE.largest_bytes, mapping->bytes);
    return large;
}

/* Comes before the addresses are given up: whoever gets them next may use the same descriptor. */
static struct gh_large_mapping leave(struct gh_unit *large) GH_REQUIRES(LARGE.lock) {
    struct gh_large_mapping mapping = mapping_of(large);
    gh_list_remove(&LARGE.live, large);
    GH_STORE(LARGE.listed, LARGE.listed - 1);
    GH_PUBLISH(LARGE.freed_bytes, LARGE.freed_bytes + mapping.bytes);
    if (!gh_mapping_is_pooled(&mapping))
        GH_STORE(LARGE.own_mapping_bytes, LARGE.own_mapping_bytes - mapping.bytes);
    GH_PUBLISH(large->kind, GH_UNIT_WAS_BLOCK);
    return mapping;
}

struct gh_unit *gh_large_allocate(const struct gh_request *request) {
    size_t page_bytes = gh_page_bytes();
    size_t alignment = request->alignment;
    /* At least a unit, so that no two blocks start in the same one. */
    size_t room_bytes = GH_MAX(request->size_bytes, (size_t)GH_UNIT_BYTES);
    enum gh_contents contents = request->zeroed ? GH_ZEROES : GH_ANY_CONTENTS;
    if (request->isolated) {
        alignment = GH_MAX(alignment, page_bytes);
        room_bytes = gh_align_up(room_bytes + GH_CANARY_BYTES, page_bytes) + page_bytes;
        contents = GH_FRESH_PAGES;
    }
    bool is_growing = request->outgrown_bytes > 0 && !request->isolated;
    /* A mapping of its own needs a whole leaf of the page map, which a small heap does without. */
    bool is_small = room_bytes <= SMALL_GROWING_BYTES && GH_LOAD(gh_page_map_hole.bytes) > 0;
    bool is_own =
        is_growing && !is_small && room_bytes > GH_LOAD(largest_freed_bytes) && !GH_LOAD(gh_mode.pools_all);
    /* Room to double, so that a block that grows by small steps is copied a few times in all. */
    if (is_growing && !is_own && room_bytes - request->outgrown_bytes < request->outgrown_bytes / 2)
        room_bytes =
            GH_MAX(room_bytes, GH_MIN(gh_align_up(2 * room_bytes, page_bytes), GH_LOAD(largest_freed_bytes)));
    GH_ADD(LARGE.cache_lookups, 1);
    struct gh_large_mapping mapping;
    size_t bytes =
        gh_align_up(room_bytes, page_bytes) + (alignment > page_bytes ? alignment - page_bytes : 0);
    if (!gh_mapping_create(&mapping, bytes, contents, is_own))
        return NULL;
    uintptr_t address = gh_align_down(mapping.start + mapping.bytes - room_bytes, alignment);
    if (!gh_page_map_cover(address)) {
        mapping.unmap_reason = GH_UNMAP_OUT_OF_MEMORY;
        gh_mapping_destroy(&mapping, 0);
        return NULL;
    }

    gh_lock(&LARGE.lock);
    struct gh_unit *large = enter(address, request->size_bytes, &mapping);
    large->isolated = request->isolated;
    GH_STORE(LARGE.allocations, LARGE.allocations + 1);
    LARGE.most_live_blocks = GH_MAX(LARGE.most_live_blocks, (uint64_t)LARGE.listed);
    gh_unlock(&LARGE.lock);
    return large;
}

/* The size of mapping for a block that will need `needed_bytes` of it. */
static size_t resized_mapping_bytes(size_t mapping_bytes, size_t needed_bytes) {
    if (needed_bytes > mapping_bytes)
        /* A block that grows in small steps should not make system calls for each. */
        return gh_align_up(GH_MAX(needed_bytes, mapping_bytes + mapping_bytes / 16), gh_page_bytes());
    if (needed_bytes < mapping_bytes - mapping_bytes / 8)
        return gh_align_up(needed_bytes, gh_page_bytes());
    return mapping_bytes;
}

struct gh_unit *gh_large_resize(struct gh_unit *large, size_t size_bytes) {
    /* A much smaller block belongs in a run, where it needs no guards. */
    if (size_bytes < gh_units_to_bytes(GH_RUN_MAX_UNITS) / 2)
        return NULL;
    size_t offset = large->base - large->mapping;
    size_t bytes = resized_mapping_bytes(large->mapping_bytes, offset + size_bytes);
    if (bytes == large->mapping_bytes || (bytes < large->mapping_bytes && size_bytes >= large->size_bytes)) {
        large->size_bytes = size_bytes;
        return large;
    }

    struct gh_unit *resized = NULL;
    gh_lock(&LARGE.lock);
    if (large->unmap_reason == GH_UNMAP_REASON_COUNT || gh_page_map_reserve()) {
        struct gh_unit old = *large;
        struct gh_large_mapping mapping = leave(large);
        bool done = gh_mapping_resize(&mapping, bytes);
        gh_page_map_cover_reserved(mapping.start + offset);
        large = enter(mapping.start + offset, done ? size_bytes : old.size_bytes, &mapping);
        GH_STORE(large->stamp, old.stamp);
        GH_STORE(large->state, old.state);
        resized = done ? large : NULL;
    }
    gh_unlock(&LARGE.lock);
    return resized;
}

bool gh_large_seal(struct gh_unit *large) {
    GH_ADD(LARGE.sealed, 1);
    struct gh_large_mapping mapping = mapping_of(large);
    return gh_mapping_seal(&mapping);
}

void gh_large_free(struct gh_unit *large) {
    uintptr_t canary = large->base + large->size_bytes;
    if (GH_LOAD(large->state) == GH_STATE_QUARANTINED)
        GH_SUBTRACT(LARGE.sealed, 1);
    gh_lock(&LARGE.lock);
    struct gh_large_mapping mapping = leave(large);
    LARGE.frees++;
    if (gh_large_cache_refusal(mapping.bytes) == GH_UNMAP_REASON_COUNT)
        GH_STORE(largest_freed_bytes, GH_MAX(largest_freed_bytes, mapping.bytes));
    gh_unlock(&LARGE.lock);
    gh_mapping_destroy(&mapping, canary);
}
