#include "heap/cache.h"

#include "base/clock.h"
#include "heap/mapping.h"

#include <string.h>

#define LARGE (gh_heap_books.large)

void gh_cache_start(void) {
    LARGE.cache_max_count = 32;
    LARGE.cache_max_entry_bytes = 64 * GH_MIB;
}

static void count_dirty(const struct gh_cache_entry *entry, bool added) GH_REQUIRES(LARGE.lock) {
    uint64_t bytes = entry->released ? 0 : entry->mapping_bytes;
    GH_STORE(LARGE.cache_dirty_bytes,
             added ? LARGE.cache_dirty_bytes + bytes : LARGE.cache_dirty_bytes - bytes);
}

static struct gh_cache_entry remove_entry(unsigned index) GH_REQUIRES(LARGE.lock) {
    struct gh_cache_entry entry = LARGE.cache[index];
    LARGE.cache_count--;
    memmove(&LARGE.cache[index], &LARGE.cache[index + 1], (LARGE.cache_count - index) * sizeof entry);
    count_dirty(&entry, false);
    return entry;
}

void gh_cache_unmap(const struct gh_cache_entry *entry, enum gh_unmap_reason reason) {
    GH_ADD(LARGE.unmaps[reason], 1);
    gh_mapping_destroy(entry);
}

/* An entry with pages beats one without, then the tighter fit wins, then the more recent. */
static bool is_no_worse(const struct gh_cache_entry *entry, const struct gh_cache_entry *best) {
    return entry->released != best->released ? best->released : entry->mapping_bytes <= best->mapping_bytes;
}

bool gh_cache_take(size_t bytes, struct gh_cache_entry *entry) {
    gh_lock(&LARGE.lock);
    const struct gh_cache_entry *best = NULL;
    for (const struct gh_cache_entry *cached = LARGE.cache; cached < LARGE.cache + LARGE.cache_count;
         cached++)
        if (cached->mapping_bytes >= bytes && cached->mapping_bytes - bytes <= bytes / 4 &&
            (!best || is_no_worse(cached, best)))
            best = cached;
    LARGE.cache_lookups++;
    if (best) {
        LARGE.cache_hits++;
        *entry = remove_entry((unsigned)(best - LARGE.cache));
    }
    gh_unlock(&LARGE.lock);
    return best != NULL;
}

void gh_cache_put(const struct gh_cache_entry *entry) {
    struct gh_cache_entry evicted = *entry;
    enum gh_unmap_reason reason = GH_UNMAP_REASON_COUNT;
    uint64_t now_ms = gh_now_ms();
    gh_lock(&LARGE.lock);
    if (entry->mapping_bytes > LARGE.cache_max_entry_bytes) {
        reason = GH_UNMAP_ENTRY_TOO_LARGE;
    } else if (LARGE.cache_max_count == 0) {
        reason = GH_UNMAP_CACHE_DISABLED;
    } else {
        if (LARGE.cache_count >= LARGE.cache_max_count) {
            evicted = remove_entry(0);
            reason = GH_UNMAP_CACHE_FULL;
        }
        LARGE.cache[LARGE.cache_count] = *entry;
        LARGE.cache[LARGE.cache_count++].freed_ms = now_ms;
        count_dirty(entry, true);
    }
    gh_unlock(&LARGE.lock);
    if (reason != GH_UNMAP_REASON_COUNT)
        gh_cache_unmap(&evicted, reason);
}

bool gh_cache_release_oldest(void) {
    /* The entry keeps its place in the order, so the lock is held across the system call. */
    gh_lock(&LARGE.lock);
    unsigned index = 0;
    while (index < LARGE.cache_count && LARGE.cache[index].released)
        index++;
    bool found = index < LARGE.cache_count;
    if (found) {
        size_t bytes = LARGE.cache[index].mapping_bytes;
        if (gh_mapping_release(&LARGE.cache[index])) {
            GH_STORE(LARGE.cache_dirty_bytes, LARGE.cache_dirty_bytes - bytes);
        } else {
            struct gh_cache_entry entry = remove_entry(index);
            gh_cache_unmap(&entry, GH_UNMAP_REFUSED);
        }
    }
    gh_unlock(&LARGE.lock);
    return found;
}

/* Unmaps the entries above a size, and the oldest ones beyond a count. */
static void evict(size_t max_count, size_t max_bytes, enum gh_unmap_reason reason) GH_REQUIRES(LARGE.lock) {
    for (unsigned index = 0; index < LARGE.cache_count;) {
        if (LARGE.cache_count > max_count || LARGE.cache[index].mapping_bytes > max_bytes) {
            struct gh_cache_entry entry = remove_entry(index);
            gh_cache_unmap(&entry, reason);
        } else {
            index++;
        }
    }
}

void gh_cache_evict_all(void) {
    gh_lock(&LARGE.lock);
    evict(0, SIZE_MAX, GH_UNMAP_OUT_OF_MEMORY);
    gh_unlock(&LARGE.lock);
}

bool gh_cache_set_max_count(size_t count) {
    if (count > GH_CACHE_CAPACITY)
        return false;
    gh_lock(&LARGE.lock);
    LARGE.cache_max_count = (uint32_t)count;
    evict(count, SIZE_MAX, count ? GH_UNMAP_CACHE_FULL : GH_UNMAP_CACHE_DISABLED);
    gh_unlock(&LARGE.lock);
    return true;
}

void gh_cache_set_max_entry_bytes(size_t bytes) {
    gh_lock(&LARGE.lock);
    LARGE.cache_max_entry_bytes = bytes;
    evict(SIZE_MAX, bytes, GH_UNMAP_ENTRY_TOO_LARGE);
    gh_unlock(&LARGE.lock);
}
