#include "heap/large.h"

#include "base/sys.h"
#include "heap/allowance.h"
#include "heap/cache.h"
#include "heap/mapping.h"
#include "heap/page_map.h"
#include "heap/supply.h"

#include <string.h>

#define LARGE (gh_heap_books.large)

static struct gh_cache_entry entry_of(const struct gh_unit *large) {
    return (struct gh_cache_entry){
        .mapping = large->mapping, .mapping_bytes = large->mapping_bytes, .guarded = large->guarded};
}

static struct gh_unit *enter(uintptr_t address, size_t size_bytes, const struct gh_cache_entry *entry)
    GH_REQUIRES(LARGE.lock) {
    struct gh_unit *large = gh_unit_at(address);
    large->base = address;
    large->size_bytes = size_bytes;
    large->mapping = entry->mapping;
    large->mapping_bytes = entry->mapping_bytes;
    large->guarded = entry->guarded;
    large->isolated = false;
    large->size_class = 0;
    GH_STORE(large->state, 0);
    GH_PUBLISH(large->kind, GH_UNIT_LARGE);
    gh_list_append(&LARGE.live, large);
    GH_STORE(LARGE.listed, LARGE.listed + 1);
    GH_STORE(LARGE.allocated_bytes, LARGE.allocated_bytes + entry->mapping_bytes);
    LARGE.largest_bytes = GH_MAX(LARGE.largest_bytes, entry->mapping_bytes);
    return large;
}

/* Comes before the addresses are given up: whoever maps them next may use the same descriptor. */
static void leave(struct gh_unit *large) GH_REQUIRES(LARGE.lock) {
    gh_list_remove(&LARGE.live, large);
    GH_STORE(LARGE.listed, LARGE.listed - 1);
    GH_PUBLISH(LARGE.freed_bytes, LARGE.freed_bytes + large->mapping_bytes);
    GH_PUBLISH(large->kind, GH_UNIT_WAS_BLOCK);
}

/* A mapping from the cache or a new one. `dirty` tells whether it may hold old contents. */
static bool obtain(size_t bytes, struct gh_cache_entry *entry, bool *dirty) {
    bool cached = gh_cache_take(bytes, entry);
    *dirty = cached && !entry->released;
    if (cached && entry->released)
        gh_allowance_note_revived(entry->mapping_bytes, entry->freed_ms);
    if (cached && entry->released && !gh_mapping_revive(entry)) {
        gh_cache_unmap(entry, GH_UNMAP_REFUSED);
        cached = false;
    }
    if (!cached && !gh_mapping_create(entry, bytes))
        return false;
    gh_allowance_note_use();
    if (!*dirty)
        gh_supply_note_fresh(bytes);
    return true;
}

struct gh_unit *gh_large_allocate(const struct gh_request *request) {
    size_t page_bytes = gh_page_bytes();
    size_t alignment = request->alignment;
    /* At least a unit, so that no two blocks start in the same one. */
    size_t room_bytes = GH_MAX(request->size_bytes, (size_t)GH_UNIT_BYTES);
    if (request->isolated) {
        alignment = GH_MAX(alignment, page_bytes);
        room_bytes = gh_align_up(room_bytes + GH_CANARY_BYTES, page_bytes) + page_bytes;
    }
    struct gh_cache_entry entry;
    bool dirty;
    if (!obtain(gh_align_up(room_bytes, page_bytes) + (alignment > page_bytes ? alignment - page_bytes : 0),
                &entry, &dirty))
        return NULL;

    uintptr_t address = gh_align_down(entry.mapping + entry.mapping_bytes - room_bytes, alignment);
    if (!gh_page_map_cover(address)) {
        gh_cache_unmap(&entry, GH_UNMAP_OUT_OF_MEMORY);
        return NULL;
    }
    /* Dropping the pages is cheaper than writing them if the program then uses few. */
    if (dirty && (request->zeroed || request->isolated) &&
        !gh_advise((void *)entry.mapping, entry.mapping_bytes, MADV_DONTNEED))
        memset((void *)address, 0, request->size_bytes);

    gh_lock(&LARGE.lock);
    struct gh_unit *large = enter(address, request->size_bytes, &entry);
    large->isolated = request->isolated;
    LARGE.allocations++;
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
    /* A much smaller block belongs in a run, where it costs no mapping. */
    if (size_bytes < gh_units_to_bytes(GH_RUN_MAX_UNITS) / 2)
        return NULL;
    struct gh_cache_entry entry = entry_of(large);
    size_t offset = large->base - entry.mapping;
    size_t bytes = resized_mapping_bytes(entry.mapping_bytes, offset + size_bytes);
    if (bytes == entry.mapping_bytes) {
        large->size_bytes = size_bytes;
        return large;
    }

    size_t old_bytes = entry.mapping_bytes;
    struct gh_unit *resized = NULL;
    gh_lock(&LARGE.lock);
    if (gh_page_map_reserve()) {
        struct gh_unit old = *large;
        leave(large);
        bool done = gh_mapping_resize(&entry, bytes);
        gh_page_map_cover_reserved(entry.mapping + offset);
        large = enter(entry.mapping + offset, done ? size_bytes : old.size_bytes, &entry);
        large->canary_key = old.canary_key;
        GH_STORE(large->state, old.state);
        resized = done ? large : NULL;
    }
    gh_unlock(&LARGE.lock);
    if (resized && bytes > old_bytes)
        gh_supply_note_fresh(bytes - old_bytes);
    return resized;
}

bool gh_large_release(struct gh_unit *large) {
    struct gh_cache_entry entry = entry_of(large);
    return gh_mapping_release(&entry);
}

void gh_large_free(struct gh_unit *large, bool released) {
    struct gh_cache_entry entry = entry_of(large);
    entry.released = released;
    gh_lock(&LARGE.lock);
    leave(large);
    LARGE.frees++;
    gh_unlock(&LARGE.lock);
    gh_cache_put(&entry);
    gh_supply_enforce_allowance();
}
