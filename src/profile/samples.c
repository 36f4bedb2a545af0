#include "profile/samples.h"

#include "base/libc.h"

/* The shards' first tables share one mapping, so that a small program pays for a few pages only. */
enum { SHARD_BITS = 6, FIRST_CAPACITY = 32, SMALLEST_OWN_CAPACITY = 128 };
_Static_assert(GH_SAMPLE_SHARDS == 1 << SHARD_BITS, "a shard is picked by the top bits of a hash");

static void *first_tables;

GH_INLINE struct gh_site_totals *existing_site(uint32_t id) {
    return gh_log_entry(&gh_profile_books.sites, id, sizeof(struct gh_site_totals));
}

GH_COLD static bool add_sites_through(uint32_t id) {
    struct gh_log *sites = &gh_profile_books.sites;
    uint64_t index = 0;
    if (!gh_profile_lock_log())
        return false;
    while (sites->count <= id && gh_log_reserve(sites, 1, sizeof(struct gh_site_totals), &index))
        GH_PUBLISH(sites->count, index + 1);
    bool exists = id < sites->count;
    gh_unlock(&gh_profile_log_lock);
    return exists;
}

struct gh_site_totals *gh_site(uint32_t id) {
    return id < GH_ACQUIRE(gh_profile_books.sites.count) || add_sites_through(id) ? existing_site(id) : NULL;
}

/* Atomic operations are a third of a sample's cost, and a program with one thread needs none. */
GH_INLINE void lock_shard(struct gh_sample_shard *shard) GH_UNCHECKED_LOCKS {
    if (!gh_libc_never_had_threads())
        gh_lock(&shard->lock);
}

GH_INLINE void unlock_shard(struct gh_sample_shard *shard) GH_UNCHECKED_LOCKS {
    if (!gh_libc_never_had_threads())
        gh_unlock(&shard->lock);
}

GH_INLINE void add_to(struct gh_site_sums *sums, const struct gh_sample *sample) {
    struct gh_site_sums more = gh_sample_sums(sample);
    if (gh_libc_never_had_threads()) {
        sums->bytes += more.bytes;
        sums->block_parts += more.block_parts;
        sums->samples += more.samples;
        return;
    }
    GH_ADD(sums->bytes, more.bytes);
    GH_ADD(sums->block_parts, more.block_parts);
    GH_ADD(sums->samples, more.samples);
}

/* One multiplication leaves blocks at regular distances in clusters. */
GH_INLINE uint64_t hash_of(uintptr_t block) {
    uint64_t once = gh_spread(block);
    return gh_spread(once ^ once >> 32);
}

GH_INLINE struct gh_sample_shard *shard_of(uintptr_t block) {
    return &gh_profile_books.shards[hash_of(block) >> (64 - SHARD_BITS)];
}

GH_INLINE size_t home_of(uintptr_t block, size_t capacity) {
    return (hash_of(block) >> 24) & (capacity - 1);
}

/* The block's entry, or the empty one where it belongs. A table is never full. */
GH_INLINE struct gh_sample *entry_for(struct gh_sample *table, size_t capacity, uintptr_t block) {
    size_t at = home_of(block, capacity);
    while (table[at].block != 0 && table[at].block != block)
        at = (at + 1) & (capacity - 1);
    return &table[at];
}

GH_INLINE struct gh_sample *find(struct gh_sample_shard *shard, uintptr_t block) {
    if (shard->count == 0)
        return NULL;
    struct gh_sample *entry = entry_for(shard->table, shard->capacity, block);
    return entry->block ? entry : NULL;
}

GH_COLD static void resize(struct gh_sample_shard *shard, size_t capacity) {
    struct gh_sample *table = gh_profile_map(capacity * sizeof *table);
    if (!table)
        return;
    struct gh_sample *old = shard->table;
    size_t old_capacity = shard->capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].block != 0)
            *entry_for(table, capacity, old[i].block) = old[i];
    GH_PUBLISH(shard->table, table);
    GH_PUBLISH(shard->capacity, capacity);
    if (old_capacity != FIRST_CAPACITY)
        gh_profile_unmap(old);
}

GH_COLD static void grow(struct gh_sample_shard *shard) {
    if (shard->table) {
        resize(shard, GH_MAX(2 * shard->capacity, SMALLEST_OWN_CAPACITY));
        return;
    }
    struct gh_sample *tables =
        gh_profile_map_once(&first_tables, sizeof *tables * FIRST_CAPACITY * GH_SAMPLE_SHARDS);
    if (!tables)
        return;
    GH_PUBLISH(shard->table, tables + (shard - gh_profile_books.shards) * FIRST_CAPACITY);
    GH_PUBLISH(shard->capacity, FIRST_CAPACITY);
}

GH_INLINE bool has_room(const struct gh_sample_shard *shard) {
    return shard->count < shard->capacity / 4 * 3;
}

bool gh_samples_add(const struct gh_sample *sample) {
    struct gh_sample_shard *shard = shard_of(sample->block);
    lock_shard(shard);
    if (GH_UNLIKELY(!has_room(shard)))
        grow(shard);
    bool added = has_room(shard);
    if (GH_LIKELY(added)) {
        struct gh_sample *entry = entry_for(shard->table, shard->capacity, sample->block);
        if (GH_UNLIKELY(entry->block))
            add_to(&existing_site(entry->site)->freed, entry);
        else
            shard->count++;
        *entry = *sample;
        add_to(&existing_site(sample->site)->allocated, sample);
    }
    unlock_shard(shard);
    return added;
}

/* Closes the gap with later entries that may stand there, so that no search ever meets a tombstone. */
GH_INLINE void erase(struct gh_sample_shard *shard, struct gh_sample *entry) {
    struct gh_sample *table = shard->table;
    size_t mask = shard->capacity - 1;
    size_t gap = (size_t)(entry - table);
    for (size_t at = (gap + 1) & mask; table[at].block != 0; at = (at + 1) & mask) {
        if (((at - home_of(table[at].block, shard->capacity)) & mask) >= ((at - gap) & mask)) {
            table[gap] = table[at];
            gap = at;
        }
    }
    table[gap].block = 0;
    shard->count--;
}

bool gh_samples_remove(uintptr_t block, struct gh_sample *sample) {
    struct gh_sample_shard *shard = shard_of(block);
    lock_shard(shard);
    struct gh_sample *entry = find(shard, block);
    if (GH_LIKELY(entry)) {
        *sample = *entry;
        add_to(&existing_site(sample->site)->freed, sample);
        erase(shard, entry);
        /* Far below the level at which it grew, so that a heap that swings does not resize it each time. */
        if (GH_UNLIKELY(shard->count == shard->capacity / 16 && shard->capacity / 4 >= SMALLEST_OWN_CAPACITY))
            resize(shard, shard->capacity / 4);
    }
    unlock_shard(shard);
    return entry != NULL;
}

bool gh_samples_find(uintptr_t block, struct gh_sample *sample) {
    struct gh_sample_shard *shard = shard_of(block);
    lock_shard(shard);
    const struct gh_sample *entry = find(shard, block);
    if (entry)
        *sample = *entry;
    unlock_shard(shard);
    return entry != NULL;
}

bool gh_samples_set_isolation(uintptr_t block, uint16_t isolation, struct gh_sample *sample) {
    struct gh_sample_shard *shard = shard_of(block);
    lock_shard(shard);
    struct gh_sample *entry = find(shard, block);
    if (entry) {
        entry->isolation = isolation;
        *sample = *entry;
    }
    unlock_shard(shard);
    return entry != NULL;
}
