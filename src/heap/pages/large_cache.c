#include "heap/pages/large_cache.h"

#include "base/clock.h"
#include "heap/common/mode.h"
#include "heap/pages/pool.h"

#include <string.h>

#define LARGE (gh_heap_books.large)

void gh_large_cache_start(void) {
    LARGE.cache_max_count = 32;
    LARGE.cache_max_entry_bytes = 64 * GH_MIB;
}

enum gh_unmap_reason gh_large_cache_refusal(size_t mapping_bytes) {
    if (mapping_bytes > GH_LOAD(LARGE.cache_max_entry_bytes) && !GH_LOAD(gh_mode.pools_all))
        return GH_UNMAP_ENTRY_TOO_LARGE;
    /* Under strict hardening a freed large block must fault for as long as possible. */
    return GH_LOAD(LARGE.cache_max_count) == 0 || gh_mode.strict ? GH_UNMAP_CACHE_DISABLED
                                                                 : GH_UNMAP_REASON_COUNT;
}

static struct gh_cache_entry remove_entry(unsigned index) {
    struct gh_cache_entry entry = LARGE.cache[index];
    LARGE.cache_count--;
    memmove(&LARGE.cache[index], &LARGE.cache[index + 1], (LARGE.cache_count - index) * sizeof entry);
    return entry;
}

void gh_large_cache_add(uintptr_t mapping, size_t mapping_bytes) {
    if (LARGE.cache_count == GH_CACHE_CAPACITY) {
        remove_entry(0);
        GH_ADD(LARGE.unmaps[GH_UNMAP_CACHE_FULL], 1);
    }
    LARGE.cache[LARGE.cache_count++] = (struct gh_cache_entry){mapping, mapping_bytes, gh_now_ms(), false};
}

bool gh_large_cache_evict(bool out_of_memory, struct gh_cache_entry *entry) {
    for (unsigned index = 0; index < LARGE.cache_count; index++) {
        enum gh_unmap_reason reason =
            out_of_memory ? GH_UNMAP_OUT_OF_MEMORY : gh_large_cache_refusal(LARGE.cache[index].mapping_bytes);
        if (reason == GH_UNMAP_REASON_COUNT && LARGE.cache_count > LARGE.cache_max_count)
            reason = GH_UNMAP_CACHE_FULL;
        if (reason != GH_UNMAP_REASON_COUNT) {
            *entry = remove_entry(index);
            GH_ADD(LARGE.unmaps[reason], 1);
            return true;
        }
    }
    return false;
}

size_t gh_large_cache_note_taken(uintptr_t start, uintptr_t end) {
    size_t cached_bytes = 0;
    for (unsigned index = LARGE.cache_count; index-- > 0;) {
        struct gh_cache_entry *entry = &LARGE.cache[index];
        uintptr_t entry_end = entry->mapping + entry->mapping_bytes;
        if (entry->mapping >= end || entry_end <= start)
            continue;
        size_t before_bytes = start - GH_MIN(start, entry->mapping);
        size_t after_bytes = entry_end - GH_MIN(entry_end, end);
        cached_bytes += entry->mapping_bytes - before_bytes - after_bytes;
        /* The longer remainder stays an entry, while it is worth the name. */
        entry->mapping = after_bytes > before_bytes ? end : entry->mapping;
        entry->mapping_bytes = GH_MAX(before_bytes, after_bytes);
        if (entry->mapping_bytes < GH_HUGE_BYTES)
            remove_entry(index);
    }
    return cached_bytes;
}

void gh_large_cache_note_released(uintptr_t start, uintptr_t end) {
    for (struct gh_cache_entry *entry = LARGE.cache; entry < LARGE.cache + LARGE.cache_count; entry++) {
        uintptr_t entry_end = entry->mapping + entry->mapping_bytes;
        if (entry->mapping < end && entry_end > start)
            entry->released = !gh_pool_has_dirty(&gh_heap_books.blocks, entry->mapping, entry_end);
    }
}
