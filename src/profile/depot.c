#include "profile/depot.h"

#include "base/sys.h"
#include "profile/books.h"

/* Outer frames are shared in multiples of this. A smaller step would spend more on its index than it saves,
 * and make a look-up follow more links. */
enum { SHARE_STEP = 4, FIRST_INDEX_BITS = 9, INDEX_BITS_MASK = 63 };

#define END_LINK ((uint64_t)GH_DEPOT_LINK << GH_FRAME_ADDRESS_BITS)

/* A hash table whose entries are a 32-bit hash above the number of a word. */
struct index {
    uintptr_t table; /* its address, plus log2 of its capacity, so that one load gives both */
    size_t count;
};

static struct index stack_index; /* the first frame of each stack */
static struct index tail_index;  /* each frame with a multiple of SHARE_STEP frames from it to the end */
static struct gh_depot_books *const books = &gh_profile_books.depot;

GH_INLINE uint64_t *entries_of(uintptr_t table) {
    return (uint64_t *)(table & ~(uintptr_t)INDEX_BITS_MASK);
}

GH_INLINE size_t capacity_of(uintptr_t table) {
    return table ? (size_t)1 << (table & INDEX_BITS_MASK) : 0;
}

GH_INLINE const uint64_t *word_at(uint64_t position) {
    return gh_log_entry(&books->words, position, sizeof(uint64_t));
}

/* The multiplications do not wait for each other, so a frame costs two cycles. */
GH_INLINE uint64_t hash_step(uint64_t state, uint64_t frame) {
    return (state << 23 | state >> 41) + gh_spread(frame);
}

GH_INLINE uint32_t hash_end(uint64_t state) {
    return (uint32_t)(gh_spread(state ^ state >> 29) >> 32);
}

GH_INLINE uint32_t hash_frames(const uint64_t *frames, size_t depth) {
    uint64_t state = 1;
#pragma GCC unroll 4
    while (depth > 0)
        state = hash_step(state, frames[--depth]);
    return hash_end(state);
}

GH_INLINE bool holds_frames(const uint64_t *word, const uint64_t *frames, size_t depth) {
#pragma GCC unroll 4
    for (size_t i = 0; i < depth; i++, word++) {
        if (GH_LIKELY(*word == frames[i]))
            continue;
        if (*word <= END_LINK)
            return false;
        word = word_at(gh_frame_address(*word));
        if (*word != frames[i])
            return false;
    }
    return *word == END_LINK;
}

/* Gives the position of the word from which exactly these frames follow, or 0. */
GH_INLINE uint32_t find(const struct index *index, uint32_t hash, const uint64_t *frames, size_t depth) {
    uintptr_t table = GH_ACQUIRE(index->table);
    if (!table)
        return 0;
    size_t mask = capacity_of(table) - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        uint64_t entry = GH_ACQUIRE(entries_of(table)[at]);
        if (entry == 0 || (entry >> 32 == hash && holds_frames(word_at((uint32_t)entry), frames, depth)))
            return (uint32_t)entry;
    }
}

static void place(uintptr_t table, uint64_t entry) {
    size_t mask = capacity_of(table) - 1;
    size_t at = (entry >> 32) & mask;
    while (entries_of(table)[at] != 0)
        at = (at + 1) & mask;
    GH_PUBLISH(entries_of(table)[at], entry);
}

static void add_entry(struct index *index, uint32_t hash, uint64_t position) {
    place(index->table, (uint64_t)hash << 32 | position);
    index->count++;
}

static bool make_room(struct index *index, size_t more) GH_REQUIRES(gh_profile_log_lock) {
    uintptr_t old = index->table;
    size_t old_capacity = capacity_of(old);
    if (index->count + more <= old_capacity / 4 * 3)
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
    /* A reader may still be in the old table. It finds zeroes there, misses, and looks again under the lock.
     */
    if (old)
        gh_advise(entries_of(old), old_capacity * sizeof(uint64_t), MADV_DONTNEED);
    return true;
}

/* The longest run of outer frames that the depot already has. */
struct tail {
    size_t depth;
    uint32_t position;
    uint64_t hash_state;
};

static uint64_t hash_next_step(uint64_t state, const uint64_t *frames) {
    for (size_t i = SHARE_STEP; i > 0; i--)
        state = hash_step(state, frames[i - 1]);
    return state;
}

static struct tail find_tail(const uint64_t *frames, size_t depth) {
    struct tail tail = {.hash_state = 1};
    for (size_t length = SHARE_STEP; length <= depth; length += SHARE_STEP) {
        const uint64_t *first = frames + depth - length;
        uint64_t state = hash_next_step(tail.hash_state, first);
        uint32_t position = find(&tail_index, hash_end(state), first, length);
        if (position == 0)
            break;
        tail = (struct tail){length, position, state};
    }
    return tail;
}

static void index_new_tails(const uint64_t *frames, size_t own_depth, uint64_t position, uint64_t state) {
    while (own_depth >= SHARE_STEP) {
        own_depth -= SHARE_STEP;
        state = hash_next_step(state, frames + own_depth);
        add_entry(&tail_index, hash_end(state), position + own_depth);
    }
}

static uint32_t append(uint32_t hash, const uint64_t *frames, size_t depth) GH_REQUIRES(gh_profile_log_lock) {
    struct tail tail = find_tail(frames, depth);
    size_t own_depth = depth - tail.depth;
    size_t run_words = own_depth + 2;
    uint64_t position = 0;
    uint64_t older_stacks = 0;
    if (books->words.count + run_words > GH_DEPOT_MAX_WORDS || !make_room(&stack_index, 1) ||
        !make_room(&tail_index, own_depth / SHARE_STEP))
        return 0;
    uint64_t *run = gh_log_reserve(&books->words, run_words, sizeof *run, &position);
    uint32_t *start = gh_log_reserve(&books->starts, 1, sizeof *start, &older_stacks);
    if (!run || !start)
        return 0;

    uint32_t id = (uint32_t)older_stacks + 1;
    run[0] = id;
    for (size_t i = 0; i < own_depth; i++)
        run[1 + i] = frames[i];
    run[1 + own_depth] = END_LINK | tail.position;
    *start = (uint32_t)position;

    GH_ADD(books->bytes, run_words * sizeof *run + sizeof *start);
    GH_PUBLISH(books->words.count, position + run_words);
    GH_PUBLISH(books->starts.count, id);
    index_new_tails(frames, own_depth, position + 1, tail.hash_state);
    add_entry(&stack_index, hash, position + 1);
    return id;
}

GH_INLINE uint32_t find_id(uint32_t hash, const uint64_t *frames, size_t depth) {
    uint32_t position = find(&stack_index, hash, frames, depth);
    return position ? (uint32_t)*word_at(position - 1) : 0;
}

static bool is_full(void) {
    return GH_LOAD(books->starts.count) >= GH_DEPOT_MAX_STACKS;
}

GH_NOINLINE static uint32_t put_new(uint32_t hash, const uint64_t *frames, size_t depth) {
    gh_lock(&gh_profile_log_lock);
    uint32_t id = find_id(hash, frames, depth);
    if (id == 0 && !is_full())
        id = append(hash, frames, depth);
    gh_unlock(&gh_profile_log_lock);
    if (id == 0)
        GH_ADD(books->dropped, 1);
    return id;
}

uint32_t gh_depot_put(const uint64_t *frames, size_t depth) {
    GH_ASSERT(depth <= GH_MAX_FRAMES);
    uint32_t hash = hash_frames(frames, depth);
    uint32_t id = find_id(hash, frames, depth);
    return GH_LIKELY(id) ? id : put_new(hash, frames, depth);
}

size_t gh_depot_get(uint32_t id, uint64_t *frames, size_t capacity) {
    if (id == 0 || id > GH_ACQUIRE(books->starts.count))
        return 0;
    const uint32_t *start = gh_log_entry(&books->starts, id - 1, sizeof *start);
    size_t depth = 0;
    for (const uint64_t *word = word_at(*start) + 1; depth < capacity && *word != END_LINK; word++) {
        if (*word > END_LINK)
            word = word_at(gh_frame_address(*word));
        frames[depth++] = *word;
    }
    return depth;
}
