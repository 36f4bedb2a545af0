#include "profile/depot.h"

#include "base/sys.h"
#include "profile/books.h"

enum { FIRST_INDEX_BITS = 9, INDEX_BITS_MASK = 63 };

/* A hash table whose entries are a 32-bit hash, which is never 0, above the position of a word. */
struct index {
    uintptr_t table; /* its address, plus log2 of its capacity, so that one load gives both */
    size_t count;
};

static struct index stack_index, group_index;
static struct gh_depot_books *const books = &gh_profile_books.depot;

/* For each stretch of words, the address that word 0 would have. It is quicker than gh_log_entry. */
static uintptr_t origins[GH_DEPOT_MAX_WORDS / GH_LOG_FIRST_CHUNK];

GH_INLINE uint64_t *word_at(uint32_t position) {
    return (uint64_t *)(origins[position / GH_LOG_FIRST_CHUNK] + position * sizeof(uint64_t));
}

/* The positions of a stack's groups, which follow its head. */
GH_INLINE uint32_t *groups_of(uint64_t *head) {
    return (uint32_t *)(head + 1);
}

GH_INLINE uint64_t *entries_of(uintptr_t table) {
    return (uint64_t *)(table & ~(uintptr_t)INDEX_BITS_MASK);
}

GH_INLINE size_t capacity_of(uintptr_t table) {
    return table ? (size_t)1 << (table & INDEX_BITS_MASK) : 0;
}

/* Two frames in one SSE2 or NEON register. */
typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
_Static_assert(GH_DEPOT_GROUP == 4, "a group is two pairs");

GH_INLINE pair pair_at(const uint64_t *words) {
    return *(const pair *)words;
}

/* Four polynomials in 8191, one for each place in a group. It is cheap and not strong: a collision only costs
 * a comparison. Here and below, `frames` holds at least one whole group. */
GH_INLINE uint32_t hash_frames(const uint64_t *frames, size_t depth) {
    pair inner = pair_at(frames);
    pair outer = pair_at(frames + 2);
    for (size_t i = gh_second_group_at(depth); i < depth; i += GH_DEPOT_GROUP) {
        inner = (inner << 13) - inner + pair_at(frames + i);
        outer = (outer << 13) - outer + pair_at(frames + i + 2);
    }
    inner += (outer << 27) - outer;
    uint64_t mixed = gh_spread(inner[0] + depth) + inner[1];
    return (uint32_t)(gh_spread(mixed ^ mixed >> 29) >> 32) | 1U << 31;
}

GH_INLINE pair differences(const uint64_t *group, const uint64_t *frames) {
    return (pair_at(group) ^ pair_at(frames)) | (pair_at(group + 2) ^ pair_at(frames + 2));
}

GH_INLINE bool is_zero(pair bits) {
    return (bits[0] | bits[1]) == 0;
}

/* No load here waits for another group's, so their cache misses overlap. */
GH_INLINE bool is_stack(uint64_t *head, const uint64_t *frames, size_t depth) {
    if (*head >> 32 != depth)
        return false;
    const uint32_t *group = groups_of(head);
    pair found = differences(word_at(*group), frames);
    for (size_t i = gh_second_group_at(depth); i < depth; i += GH_DEPOT_GROUP)
        found |= differences(word_at(*++group), frames + i);
    return is_zero(found);
}

/* Gives the entry of a stack or a group, or 0. */
GH_INLINE uint64_t find(const struct index *index, uint32_t hash, const uint64_t *frames, size_t depth) {
    uintptr_t table = GH_ACQUIRE(index->table);
    if (!table)
        return 0;
    size_t mask = capacity_of(table) - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        uint64_t entry = GH_ACQUIRE(entries_of(table)[at]);
        if (GH_LIKELY(entry >> 32 == hash)) {
            uint64_t *word = word_at((uint32_t)entry);
            if (index == &stack_index ? is_stack(word, frames, depth) : is_zero(differences(word, frames)))
                return entry;
        } else if (entry == 0) {
            return 0;
        }
    }
}

static void place(uintptr_t table, uint64_t entry) {
    size_t mask = capacity_of(table) - 1;
    size_t at = (entry >> 32) & mask;
    while (entries_of(table)[at] != 0)
        at = (at + 1) & mask;
    GH_PUBLISH(entries_of(table)[at], entry);
}

static uint64_t add_entry(struct index *index, uint32_t hash, uint32_t position) {
    uint64_t entry = (uint64_t)hash << 32 | position;
    place(index->table, entry);
    index->count++;
    return entry;
}

static bool make_room(struct index *index) GH_REQUIRES(gh_profile_log_lock) {
    uintptr_t old = index->table;
    size_t old_capacity = capacity_of(old);
    if (index->count < old_capacity / 2)
        return true;
    uintptr_t bits = old ? (old & INDEX_BITS_MASK) + 1 : FIRST_INDEX_BITS;
    void *entries = gh_profile_map(sizeof(uint64_t) << bits);
    if (!entries)
        return false;
    uintptr_t table = (uintptr_t)entries | bits;
    for (size_t i = 0; i < old_capacity; i++)
        if (entries_of(old)[i] != 0)
            place(table, entries_of(old)[i]);
    GH_PUBLISH(index->table, table);
    GH_ADD(books->bytes, (capacity_of(table) - old_capacity) * sizeof(uint64_t));
    /* A reader may still be in the old table. It finds zeroes, misses, and looks again under the lock. */
    if (old)
        gh_advise(entries_of(old), old_capacity * sizeof(uint64_t), MADV_DONTNEED);
    return true;
}

static bool append_words(const void *content, size_t count, uint32_t *position)
    GH_REQUIRES(gh_profile_log_lock) {
    uint64_t first = 0;
    uint64_t *words = gh_log_reserve(&books->words, count, sizeof *words, &first);
    if (!words || first + count > GH_DEPOT_MAX_WORDS)
        return false;
    __builtin_memcpy(words, content, count * sizeof *words);
    uintptr_t *origin = &origins[(first + count - 1) / GH_LOG_FIRST_CHUNK];
    if (*origin == 0)
        *origin = (uintptr_t)words - first * sizeof *words;
    GH_ADD(books->bytes, count * sizeof *words);
    GH_PUBLISH(books->words.count, first + count);
    *position = (uint32_t)first;
    return true;
}

static bool put_group(const uint64_t *frames, uint32_t *position) GH_REQUIRES(gh_profile_log_lock) {
    uint32_t hash = hash_frames(frames, GH_DEPOT_GROUP);
    uint64_t entry = find(&group_index, hash, frames, GH_DEPOT_GROUP);
    if (entry == 0 && make_room(&group_index) && append_words(frames, GH_DEPOT_GROUP, position))
        entry = add_entry(&group_index, hash, *position);
    *position = (uint32_t)entry;
    return entry != 0;
}

static uint64_t append(uint32_t hash, const uint64_t *frames, size_t depth) GH_REQUIRES(gh_profile_log_lock) {
    if (books->starts.count >= GH_DEPOT_MAX_STACKS || !make_room(&stack_index))
        return 0;
    uint64_t older_stacks = 0;
    uint32_t *start = gh_log_reserve(&books->starts, 1, sizeof *start, &older_stacks);
    struct {
        uint64_t head;
        uint32_t groups[GH_MAX_FRAMES / GH_DEPOT_GROUP];
    } stack = {.head = (uint64_t)depth << 32 | (older_stacks + 1)};
    if (!start || !put_group(frames, &stack.groups[0]))
        return 0;
    size_t count = 1;
    for (size_t i = gh_second_group_at(depth); i < depth; i += GH_DEPOT_GROUP)
        if (!put_group(frames + i, &stack.groups[count++]))
            return 0;
    if (!append_words(&stack, 1 + (count + 1) / 2, start))
        return 0;
    GH_ADD(books->bytes, sizeof *start);
    GH_PUBLISH(books->starts.count, older_stacks + 1);
    return add_entry(&stack_index, hash, *start);
}

GH_INLINE uint32_t id_of(uint64_t entry) {
    return (uint32_t)*word_at((uint32_t)entry);
}

GH_NOINLINE static uint32_t put_new(uint32_t hash, const uint64_t *frames, size_t depth) {
    uint64_t entry = 0;
    if (gh_profile_lock_log()) {
        entry = find(&stack_index, hash, frames, depth);
        if (entry == 0)
            entry = append(hash, frames, depth);
        gh_unlock(&gh_profile_log_lock);
    }
    if (entry != 0)
        return id_of(entry);
    GH_ADD(books->dropped, 1);
    return 0;
}

GH_NOINLINE static uint32_t put(const uint64_t *frames, size_t depth) {
    uint32_t hash = hash_frames(frames, depth);
    uint64_t entry = find(&stack_index, hash, frames, depth);
    return GH_LIKELY(entry) ? id_of(entry) : put_new(hash, frames, depth);
}

GH_NOINLINE static uint32_t put_short(const uint64_t *frames, size_t depth) {
    uint64_t padded[GH_DEPOT_GROUP] = {frames[0], depth > 1 ? frames[1] : 0, depth > 2 ? frames[2] : 0};
    return put(padded, depth);
}

uint32_t gh_depot_put(const uint64_t *frames, size_t depth) {
    GH_ASSERT(depth > 0 && depth <= GH_MAX_FRAMES);
    return GH_LIKELY(depth >= GH_DEPOT_GROUP) ? put(frames, depth) : put_short(frames, depth);
}

size_t gh_depot_get(uint32_t id, uint64_t *frames, size_t capacity) {
    if (id == 0 || id > GH_ACQUIRE(books->starts.count))
        return 0;
    uint64_t *head = word_at(*(const uint32_t *)gh_log_entry(&books->starts, id - 1, sizeof(uint32_t)));
    size_t depth = *head >> 32;
    size_t count = GH_MIN(depth, capacity);
    for (size_t i = 0; i < count; i++) {
        size_t at = gh_place_of_frame(depth, i);
        frames[i] = word_at(groups_of(head)[at / GH_DEPOT_GROUP])[at % GH_DEPOT_GROUP];
    }
    return count;
}
