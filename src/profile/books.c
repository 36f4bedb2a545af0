#include "profile/books.h"

#include "base/sys.h"
#include "profile/brief_lock.h"

struct gh_profile_books gh_profile_books;
struct gh_lock gh_profile_log_lock;
_Thread_local uint8_t gh_profile_stay;

bool gh_profile_lock_log(void) GH_UNCHECKED_LOCKS {
    if (gh_profile_stay == GH_INSIDE_IMPATIENT)
        return gh_lock_briefly(&gh_profile_log_lock);
    gh_lock(&gh_profile_log_lock);
    return true;
}

void *gh_profile_map(size_t bytes) {
    bytes = gh_align_up(bytes, gh_page_bytes());
    void *memory = gh_map_books(bytes);
    if (!memory)
        return NULL;
    for (size_t i = 0; i < GH_PROFILE_RANGES; i++) {
        struct gh_profile_range *range = &gh_profile_books.ranges[i];
        uintptr_t empty = 0;
        if (GH_LOAD(range->start) == 0 &&
            __atomic_compare_exchange_n(&range->start, &empty, (uintptr_t)memory, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED)) {
            GH_STORE(range->bytes, bytes);
            return memory;
        }
    }
    gh_unmap_books(memory, bytes);
    return NULL;
}

void gh_profile_unmap(void *memory) {
    for (size_t i = 0; i < GH_PROFILE_RANGES; i++) {
        struct gh_profile_range *range = &gh_profile_books.ranges[i];
        if (GH_LOAD(range->start) != (uintptr_t)memory)
            continue;
        size_t bytes = GH_LOAD(range->bytes);
        GH_STORE(range->bytes, 0);
        GH_PUBLISH(range->start, 0);
        gh_unmap_books(memory, bytes);
        return;
    }
}

void *gh_profile_map_once(void **place, size_t bytes) {
    void *present = GH_ACQUIRE(*place);
    if (GH_LIKELY(present))
        return present;
    void *fresh = gh_profile_map(bytes);
    if (!fresh ||
        __atomic_compare_exchange_n(place, &present, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return fresh;
    gh_profile_unmap(fresh);
    return present;
}

void *gh_log_reserve(struct gh_log *log, size_t entries, size_t entry_bytes, uint64_t *index) {
    GH_ASSERT(entries > 0 && entries <= gh_log_first_chunk(entry_bytes));
    unsigned chunk = gh_log_chunk_of(log->count + entries - 1, entry_bytes);
    if (chunk >= GH_LOG_CHUNKS ||
        !gh_profile_map_once(&log->chunks[chunk], (gh_log_first_chunk(entry_bytes) << chunk) * entry_bytes))
        return NULL;
    *index = GH_MAX(log->count, gh_log_chunk_start(chunk, entry_bytes));
    return gh_log_entry(log, *index, entry_bytes);
}
