#include "inspect/heap_reader.h"

#include "base/clock.h"
#include "base/sys.h"

#include <string.h>
#include <time.h>

#define HIGHEST_ADDRESS ((uint64_t)GH_LEAF_COUNT << GH_LEAF_SHIFT)

enum { ATTEMPTS = 5, PAUSE_NS = 200 * 1000, MAX_LIST_LENGTH = 1 << 22 };

/* Notices a walk that runs in a circle, by Brent's method. */
struct walk {
    uint64_t steps, marked;
};

static bool walk_to(struct walk *walk, uint64_t node) {
    if (node == walk->marked || ++walk->steps > MAX_LIST_LENGTH)
        return false;
    if (gh_is_power_of_two(walk->steps))
        walk->marked = node;
    return true;
}

/* A flag of the target's may hold any byte, which a bool may not. */
static bool is_set(const bool *flag) {
    return *(const unsigned char *)flag != 0;
}

static bool read_books(struct gh_heap_reader *reader) {
    return gh_source_read(reader->source, reader->address, &reader->books, sizeof reader->books);
}

bool gh_heap_read_units(struct gh_heap_reader *reader, uint64_t number, struct gh_unit *units, size_t count) {
    uint64_t leaf_number = number / GH_LEAF_UNITS;
    if (reader->leaf_address == 0 || reader->leaf_number != leaf_number) {
        uintptr_t entry = (uintptr_t)reader->books.page_map + leaf_number * sizeof(uint64_t);
        reader->leaf_number = leaf_number;
        if (!reader->books.page_map || leaf_number >= GH_LEAF_COUNT ||
            !gh_source_read(reader->source, entry, &reader->leaf_address, sizeof(uint64_t)))
            reader->leaf_address = 0;
    }
    return reader->leaf_address != 0 &&
           gh_source_read(reader->source,
                          reader->leaf_address + offsetof(struct gh_leaf, units) +
                              number % GH_LEAF_UNITS * sizeof *units,
                          units, count * sizeof *units);
}

static enum gh_inspect_error read_leaves(struct gh_heap_reader *reader) {
    struct walk walk = {0};
    reader->leaves.used_bytes = 0;
    for (uint64_t leaf = (uintptr_t)reader->books.leaves; leaf != 0;) {
        uint64_t *added = gh_buffer_extend(&reader->leaves, sizeof leaf);
        if (!added)
            return GH_INSPECT_NO_MEMORY;
        *added = leaf;
        if (!walk_to(&walk, leaf) ||
            !gh_source_read(reader->source, leaf + offsetof(struct gh_leaf, next), &leaf, sizeof leaf))
            return GH_INSPECT_CORRUPT;
    }
    return GH_INSPECT_OK;
}

static enum gh_inspect_error read_pool(struct gh_heap_reader *reader, const struct gh_pool *pool,
                                       struct gh_buffer *places) {
    struct walk walk = {0};
    struct gh_arena arena = {.next = pool->arenas};
    while (arena.next) {
        uintptr_t address = (uintptr_t)arena.next;
        if (!walk_to(&walk, address) || !gh_source_read(reader->source, address, &arena, sizeof arena) ||
            arena.base == 0 || arena.base % GH_ARENA_BYTES != 0 || arena.base >= HIGHEST_ADDRESS ||
            arena.first_unit > arena.committed_end || arena.committed_end > arena.end_unit ||
            arena.end_unit > GH_ARENA_UNITS)
            return GH_INSPECT_CORRUPT;
        struct gh_arena_place *place = gh_buffer_extend(places, sizeof *place);
        if (!place)
            return GH_INSPECT_NO_MEMORY;
        *place = (struct gh_arena_place){arena.base, arena.base + (uint64_t)arena.first_unit * GH_UNIT_BYTES,
                                         arena.base + (uint64_t)arena.committed_end * GH_UNIT_BYTES,
                                         arena.base + (uint64_t)arena.end_unit * GH_UNIT_BYTES};
    }
    return walk.steps >= pool->arena_count ? GH_INSPECT_OK : GH_INSPECT_CORRUPT;
}

static enum gh_inspect_error read_arenas(struct gh_heap_reader *reader, struct gh_buffer *places) {
    return read_pool(reader, &reader->books.blocks, places);
}

static enum gh_inspect_error read_metadata_arenas(struct gh_heap_reader *reader, struct gh_buffer *places) {
    return read_pool(reader, &reader->books.metadata, places);
}

static bool is_large_block(const struct gh_unit *unit) {
    return unit->kind == GH_UNIT_LARGE && unit->mapping < HIGHEST_ADDRESS &&
           unit->mapping_bytes < HIGHEST_ADDRESS && unit->base >= unit->mapping &&
           unit->size_bytes <= unit->mapping_bytes &&
           unit->base - unit->mapping <= unit->mapping_bytes - unit->size_bytes;
}

static enum gh_inspect_error read_large_blocks(struct gh_heap_reader *reader, struct gh_buffer *blocks) {
    struct walk walk = {0};
    uint32_t first = reader->books.large.live;
    if (first == 0)
        return GH_INSPECT_OK;
    struct gh_unit unit = {.next = first};
    do {
        if (!walk_to(&walk, unit.next) || !gh_heap_read_units(reader, unit.next, &unit, 1) ||
            !is_large_block(&unit))
            return GH_INSPECT_CORRUPT;
        struct gh_large_block *block = gh_buffer_extend(blocks, sizeof *block);
        if (!block)
            return GH_INSPECT_NO_MEMORY;
        *block = (struct gh_large_block){unit.mapping,    unit.mapping_bytes, unit.base,
                                         unit.size_bytes, unit.state,         is_set(&unit.isolated)};
    } while (unit.next != first);
    return GH_INSPECT_OK;
}

/* Sorts by the leading address, and drops what a walk met twice. */
static void sort_unique(struct gh_buffer *items, size_t item_bytes) {
    char *data = items->data;
    size_t kept_bytes = 0;
    gh_buffer_sort(items, item_bytes);
    for (size_t at = 0; at < items->used_bytes; at += item_bytes)
        if (kept_bytes == 0 || memcmp(data + kept_bytes - item_bytes, data + at, sizeof(uint64_t)) != 0) {
            memmove(data + kept_bytes, data + at, item_bytes);
            kept_bytes += item_bytes;
        }
    items->used_bytes = kept_bytes;
}

/* Moves whenever one of the lists does, or might. */
static uint64_t activity(const struct gh_heap_books *books) {
    return GH_STAMP_OF(books->large.allocations + books->large.frees,
                       books->large.allocated_bytes + books->large.freed_bytes,
                       books->blocks.arena_count + books->blocks.used_units,
                       books->metadata.arena_count + books->metadata.used_units);
}

/* What the attempts on a busy target found is kept together, which misses less than the last one alone. */
static enum gh_inspect_error
read_list(struct gh_heap_reader *reader,
          enum gh_inspect_error (*read)(struct gh_heap_reader *, struct gh_buffer *),
          const struct gh_lock *lock, struct gh_buffer *items, size_t item_bytes) {
    bool is_busy = false;
    enum gh_inspect_error error = GH_INSPECT_CORRUPT;
    items->used_bytes = 0;
    for (int attempt = 0; attempt < ATTEMPTS && error == GH_INSPECT_CORRUPT; attempt++) {
        size_t earlier_bytes = items->used_bytes;
        uint64_t before = activity(&reader->books);
        error = read(reader, items);
        if (error == GH_INSPECT_OK && earlier_bytes > 0) {
            items->used_bytes -= earlier_bytes;
            memmove(items->data, (char *)items->data + earlier_bytes, items->used_bytes);
        } else if (error == GH_INSPECT_CORRUPT) {
            if (!read_books(reader))
                return GH_INSPECT_CORRUPT;
            is_busy |= lock->word != GH_UNLOCKED || activity(&reader->books) != before;
        }
    }
    sort_unique(items, item_bytes);
    return error == GH_INSPECT_CORRUPT && is_busy ? GH_INSPECT_OK : error;
}

/* While realloc moves a large block, the block is on no list and the lock is held. */
static bool read_books_at_rest(struct gh_heap_reader *reader) {
    for (int attempt = 1; read_books(reader); attempt++) {
        if (reader->books.large.lock.word == GH_UNLOCKED || reader->source->is_direct || attempt == ATTEMPTS)
            return true;
        GH_SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS});
    }
    return false;
}

enum gh_inspect_error gh_heap_read_lists(struct gh_heap_reader *reader) {
    const struct gh_heap_books *books = &reader->books;
    reader->leaf_address = 0;
    if (!read_books_at_rest(reader))
        return GH_INSPECT_CORRUPT;
    if (!is_set(&books->started))
        return GH_INSPECT_NOT_STARTED;
    enum gh_inspect_error error = read_list(reader, read_large_blocks, &books->large.lock,
                                            &reader->large_blocks, sizeof(struct gh_large_block));
    if (!error)
        error = read_list(reader, read_arenas, &books->blocks.lock, &reader->arenas,
                          sizeof(struct gh_arena_place));
    if (!error)
        error = read_list(reader, read_metadata_arenas, &books->metadata.lock, &reader->metadata_arenas,
                          sizeof(struct gh_arena_place));
    return error ? error : read_leaves(reader);
}

bool gh_read_guarded_books(const struct gh_source *source, uintptr_t root_address,
                           struct gh_guarded_books *books) {
    uintptr_t heap;
    return gh_source_read(source, root_address + offsetof(struct gh_root, heap), &heap, sizeof heap) &&
           gh_source_read(source, heap + offsetof(struct gh_heap_books, guarded), books, sizeof *books);
}

static bool lies_in_its_area(const struct gh_guarded_books *books, const struct gh_guarded *block) {
    bool lies_in = false;
    for (size_t area = 0; area < GH_AREA_RECORDS; area++) {
        uint64_t offset = block->address - books->areas[area].start, bytes = books->areas[area].bytes;
        lies_in |= offset < bytes && block->size_bytes <= bytes - offset;
    }
    return lies_in && block->address < HIGHEST_ADDRESS && block->size_bytes < HIGHEST_ADDRESS;
}

bool gh_heap_each_guarded(struct gh_heap_reader *reader, void (*visit)(const struct gh_guarded *, void *),
                          void *context) {
    const struct gh_guarded_books *books = &reader->books.guarded;
    const struct gh_guarded_range *table = &books->areas[GH_AREA_RECORDS];
    /* The copy of the books may be of a moment in which the table grew. */
    uint64_t total = GH_MIN(books->count, table->bytes / sizeof(struct gh_guarded));
    for (uint64_t first = 0; first < total; first += GH_COUNT_OF(reader->guarded)) {
        size_t count = GH_MIN(total - first, GH_COUNT_OF(reader->guarded));
        if (!gh_source_read(reader->source, table->start + first * sizeof(struct gh_guarded), reader->guarded,
                            count * sizeof(struct gh_guarded)))
            return false;
        for (size_t i = 0; i < count; i++)
            if (gh_state_is_live(reader->guarded[i].state) && lies_in_its_area(books, &reader->guarded[i]))
                visit(&reader->guarded[i], context);
    }
    return true;
}

static bool add_thread_caches(struct gh_heap_reader *reader, struct gh_heap_snapshot *heap) {
    enum { PER_READ = 64 };
    const struct gh_thread_books *threads = &reader->books.threads;
    struct gh_thread_cache *copy = &reader->thread_cache;
    bool is_whole = true;
    for (size_t first = 0; first < threads->cache_count; first += PER_READ) {
        uintptr_t addresses[PER_READ];
        size_t count = GH_MIN(threads->cache_count - first, (size_t)PER_READ);
        if (!gh_source_read(reader->source, (uintptr_t)threads->caches + first * sizeof *addresses, addresses,
                            count * sizeof *addresses))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (addresses[i] == 0)
                continue;
            if (!gh_source_read(reader->source, addresses[i], copy, sizeof *copy) ||
                (uintptr_t)copy->self != addresses[i]) {
                is_whole = false;
                continue;
            }
            heap->lock_waits += copy->lock.waits;
            for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++)
                gh_class_of(heap, size_class)->popped += copy->bins[size_class].popped;
        }
    }
    return is_whole;
}

/* A cache that ends meanwhile moves its counts to the books, where this reading has missed them. */
static bool read_thread_counters(struct gh_heap_reader *reader, struct gh_heap_snapshot *heap) {
    const struct gh_heap_books *books = &reader->books;
    for (int attempt = 1; books->threads.cache_count <= GH_MAX_THREAD_CACHES; attempt++) {
        uint32_t retirements = books->threads.retirements;
        heap->lock_waits = books->threads.retired_lock_waits + books->threads.lock.waits +
                           books->large.lock.waits + books->blocks.lock.waits + books->metadata.lock.waits;
        for (size_t shard = 0; shard < GH_SHARDS; shard++)
            heap->lock_waits += books->shards[shard].lock.waits;
        for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++)
            gh_class_of(heap, size_class)->popped = books->threads.retired_popped[size_class];
        bool is_whole = add_thread_caches(reader, heap);
        if (!read_books(reader))
            return false;
        if (retirements % 2 == 0 && retirements == books->threads.retirements)
            return is_whole;
        /* The sums of such a reading miss only the caches that ended during it. */
        if (attempt == ATTEMPTS)
            return true;
    }
    return false;
}

static void copy_class(struct gh_class_snapshot *figures, const struct gh_class_books *books,
                       uint64_t now_ms) {
    figures->size_bytes = books->slot_bytes;
    figures->releases_attempted = books->releases_done;
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++) {
        figures->releases_skipped[reason] = books->releases_skipped[reason];
        figures->releases_attempted += books->releases_skipped[reason];
    }
    figures->released_bytes = books->released_bytes;
    figures->last_released_bytes = books->last_released_bytes;
    figures->last_release_ms_ago =
        books->last_release_ms ? gh_minus_or_zero(now_ms, books->last_release_ms) : GH_UNMEASURED;
    figures->latest_pushed_bytes = books->latest_pushed_bytes;
}

static void copy_large(struct gh_large_snapshot *large, const struct gh_heap_reader *reader,
                       uint64_t now_ms) {
    const struct gh_large_books *books = &reader->books.large;
    const struct gh_large_block *blocks = reader->large_blocks.data;
    large->live_blocks = large->live_bytes = 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(reader->large_blocks, struct gh_large_block); i++)
        if (gh_state_is_live(blocks[i].state)) {
            large->live_blocks++;
            large->live_bytes += blocks[i].size_bytes;
        }
    large->most_live_blocks = books->most_live_blocks;
    large->allocations = books->allocations;
    large->frees = books->frees;
    large->allocated_bytes = books->allocated_bytes;
    large->freed_bytes = books->freed_bytes;
    large->largest_bytes = books->largest_bytes;
    large->cache_lookups = books->cache_lookups;
    large->cache_hits = GH_MIN(books->cache_hits, books->cache_lookups);
    large->unmaps_total = 0;
    for (size_t reason = 0; reason < GH_UNMAP_REASON_COUNT; reason++) {
        large->unmaps[reason] = books->unmaps[reason];
        large->unmaps_total += books->unmaps[reason];
    }
    large->cache_max_count = books->cache_max_count;
    large->cache_max_entry_bytes = books->cache_max_entry_bytes;
    large->cache_count = books->cache_count;
    for (size_t i = 0; i < large->cache_count; i++) {
        const struct gh_cache_entry *entry = &books->cache[large->cache_count - 1 - i];
        large->cache[i] =
            (struct gh_cached_mapping){entry->mapping, entry->mapping_bytes,
                                       gh_minus_or_zero(now_ms, entry->freed_ms), is_set(&entry->released)};
    }
}

enum gh_inspect_error gh_heap_read_counters(struct gh_heap_reader *reader, struct gh_heap_snapshot *heap,
                                            bool is_deep) {
    const struct gh_heap_books *books = &reader->books;
    if (!read_books(reader) || !read_thread_counters(reader, heap) ||
        books->large.cache_count > GH_CACHE_CAPACITY)
        return GH_INSPECT_CORRUPT;
    uint64_t now_ms = gh_now_ms();
    heap->class_count = GH_CLASS_COUNT;
    for (unsigned size_class = 1; size_class <= GH_RUN_CLASS; size_class++) {
        struct gh_class_snapshot *figures = gh_class_of(heap, size_class);
        copy_class(figures, &books->classes[size_class], now_ms);
        figures->is_runs = size_class == GH_RUN_CLASS;
    }
    for (size_t i = 0; is_deep && i < heap->class_count; i++) {
        struct gh_class_snapshot *figures = &heap->classes[i];
        figures->popped = GH_MAX(figures->popped, figures->live_blocks);
        figures->pushed = figures->popped - figures->live_blocks;
    }
    copy_large(&heap->large, reader, now_ms);
    heap->threads_live = books->threads.live;
    heap->threads_seen = books->threads.seen;
    heap->allowance_bytes = books->allowance_bytes;
    heap->release_interval_ms = books->release_interval_ms;
    return GH_INSPECT_OK;
}

void gh_heap_reader_free(struct gh_heap_reader *reader) {
    gh_buffer_free(&reader->arenas);
    gh_buffer_free(&reader->metadata_arenas);
    gh_buffer_free(&reader->large_blocks);
    gh_buffer_free(&reader->leaves);
}

void gh_heap_snapshot_clear(struct gh_heap_snapshot *heap) {
    memset(heap, 0xff, sizeof *heap); /* each byte of GH_UNMEASURED */
    heap->class_count = heap->large.cache_count = 0;
    for (size_t i = 0; i < GH_COUNT_OF(heap->classes); i++)
        heap->classes[i].is_runs = false;
}
