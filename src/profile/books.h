/* The memory behind the profiler's books.
 *
 * Every mapping is listed in gh_profile_books.ranges, so that the collector can charge it to the profiler. A
 * log has one writer at a time, who holds gh_profile_log_lock; its readers take no lock.
 *
 * Lock order: the watched blocks, gh_profile_log_lock, a shard of samples. */
#ifndef GH_PROFILE_BOOKS_H
#define GH_PROFILE_BOOKS_H

#include "profile/layout.h"

extern GH_HIDDEN struct gh_lock gh_profile_log_lock;

/* Inside, this thread may hold a lock of the profiler's. A signal handler that allocates then goes
 * unrecorded, where it would otherwise wait for ever. An impatient thread serves a caller that must not be
 * held up. */
enum gh_profile_stay { GH_OUTSIDE, GH_INSIDE, GH_INSIDE_IMPATIENT };
extern GH_HIDDEN _Thread_local uint8_t gh_profile_stay;

/* Takes gh_profile_log_lock. Only an impatient thread can fail, and then goes on as without memory. */
bool gh_profile_lock_log(void) GH_LOCK_NOTE(try_acquire_capability(true, gh_profile_log_lock));

/* Zeroed memory, or NULL. */
void *gh_profile_map(size_t bytes);
void gh_profile_unmap(void *memory);
/* Maps `*place` on first use, from any thread. Gives what it then holds, which is NULL without memory. */
void *gh_profile_map_once(void **place, size_t bytes);

GH_INLINE void *gh_log_entry(const struct gh_log *log, uint64_t index, size_t entry_bytes) {
    unsigned chunk = gh_log_chunk_of(index, entry_bytes);
    return (char *)log->chunks[chunk] + (index - gh_log_chunk_start(chunk, entry_bytes)) * entry_bytes;
}

/* Finds room for up to gh_log_first_chunk adjacent entries and gives the first, or NULL. They start at
 * `*index`, which is past `count` if the chunk's rest was too short. The caller fills them, then publishes
 * the new count. */
void *gh_log_reserve(struct gh_log *log, size_t entries, size_t entry_bytes, uint64_t *index)
    GH_REQUIRES(gh_profile_log_lock);

#endif
