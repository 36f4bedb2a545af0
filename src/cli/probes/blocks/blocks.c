#include "cli/probes/blocks/blocks.h"

#include "base/search.h"
#include "cli/common/memory.h"
#include "cli/probes/blocks/group.h"
#include "cli/probes/blocks/own.h"

enum {
    PIECES_PER_READ = 256,
    SAMPLES_PER_READ = 2048,
    RECORDS_PER_READ = 2048,
    MAX_TABLE_CAPACITY = 1 << 30
};

struct found_group {
    struct gh_block_group group;
    uint16_t state; /* outside a span */
};

struct listing {
    struct gh_block_list *list;
    struct gh_heap_reader heap;
    struct gh_profile_books profile;
    struct gh_unit units[GH_ARENA_UNITS];
    struct gh_guarded records[RECORDS_PER_READ];
    struct gh_sample samples[SAMPLES_PER_READ];
    struct found_group *found;
    size_t found_count, found_capacity, unlisted_capacity, sample_capacity, emptied_capacity;
};

/* For items that start with a uint64_t. */
static int by_address(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

size_t gh_ranges_settle(struct gh_range *ranges, size_t count) {
    size_t kept = 0;
    if (count > 0)
        qsort(ranges, count, sizeof *ranges, by_address);
    for (size_t i = 0; i < count; i++)
        if (kept > 0 && ranges[i].start <= ranges[kept - 1].end)
            ranges[kept - 1].end = GH_MAX(ranges[kept - 1].end, ranges[i].end);
        else
            ranges[kept++] = ranges[i];
    return kept;
}

const struct gh_range *gh_range_from(const struct gh_range *ranges, size_t count, uint64_t address) {
    size_t rank = GH_RANK(ranges, count, end, address);
    return rank < count ? &ranges[rank] : NULL;
}

static uint64_t end_of(const struct gh_block_group *group) {
    return group->base + group->slots * group->slot_bytes;
}

static void give_up_on(struct listing *listing, uint64_t start, uint64_t end) {
    struct gh_block_list *list = listing->list;
    *GH_APPEND(list->unlisted, list->unlisted_count, listing->unlisted_capacity) =
        (struct gh_range){start, end};
}

/* ---- Groups ---- */

/* For a unit in the leaf that was read last. */
static uint64_t descriptor_of(const struct listing *listing, uint64_t start) {
    return listing->heap.leaf_address + offsetof(struct gh_leaf, units) +
           (start >> GH_UNIT_SHIFT) % GH_LEAF_UNITS * sizeof(struct gh_unit);
}

static bool add_group(struct listing *listing, const struct gh_unit *unit, uint64_t start) {
    struct gh_block_group group;
    if (!gh_group_describe(&group, &listing->heap.books, unit, start, descriptor_of(listing, start)))
        return false;
    *GH_APPEND(listing->found, listing->found_count, listing->found_capacity) =
        (struct found_group){group, unit->state};
    return true;
}

static void give_up_on_guarded(struct listing *listing) {
    const struct gh_guarded_range *areas = listing->heap.books.guarded.areas;
    for (size_t i = 0; i < GH_AREA_RECORDS; i++)
        if (areas[i].start + areas[i].bytes > areas[i].start)
            give_up_on(listing, areas[i].start, areas[i].start + areas[i].bytes);
}

/* Only the live ones, since a record stays when its addresses are used again. */
static void list_guarded_blocks(struct listing *listing) {
    const struct gh_guarded_books *books = &listing->heap.books.guarded;
    for (uint64_t at = 0; at < GH_MIN(books->count, (uint64_t)MAX_TABLE_CAPACITY); at += RECORDS_PER_READ) {
        size_t count = GH_MIN(books->count - at, (uint64_t)RECORDS_PER_READ);
        uint64_t first = books->areas[GH_AREA_RECORDS].start + at * sizeof(struct gh_guarded);
        if (!gh_source_read(listing->heap.source, first, listing->records,
                            count * sizeof(struct gh_guarded))) {
            give_up_on_guarded(listing);
            return;
        }
        for (size_t i = 0; i < count; i++) {
            const struct gh_guarded *record = &listing->records[i];
            struct gh_block_group group;
            if (gh_state_is_live(record->state) &&
                gh_group_describe_guarded(&group, record, first + i * sizeof *record))
                *GH_APPEND(listing->found, listing->found_count, listing->found_capacity) =
                    (struct found_group){group, record->state};
        }
    }
}

static void list_arena(struct listing *listing, const struct gh_arena_place *arena) {
    size_t count = (arena->committed_end - arena->start) / GH_UNIT_BYTES;
    if (!gh_heap_read_units(&listing->heap, arena->start >> GH_UNIT_SHIFT, listing->units, count)) {
        give_up_on(listing, arena->start, arena->committed_end);
        return;
    }
    for (size_t index = 0; index < count; index++) {
        const struct gh_unit *unit = &listing->units[index];
        uint64_t start = arena->start + index * GH_UNIT_BYTES;
        if (unit->kind == GH_UNIT_WAS_SPAN)
            *GH_APPEND(listing->list->emptied, listing->list->emptied_count, listing->emptied_capacity) =
                (struct gh_emptied_unit){start, descriptor_of(listing, start)};
        if (unit->kind != GH_UNIT_SPAN && unit->kind != GH_UNIT_RUN)
            continue;
        if (add_group(listing, unit, start))
            index += unit->units - 1U;
        else
            give_up_on(listing, start, start + GH_UNIT_BYTES);
    }
}

static void list_large_blocks(struct listing *listing) {
    const struct gh_large_block *blocks = listing->heap.large_blocks.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(listing->heap.large_blocks, struct gh_large_block); i++) {
        uint64_t number = blocks[i].base >> GH_UNIT_SHIFT;
        struct gh_unit unit;
        /* One of another kind has been freed since the list was read. */
        if (!gh_heap_read_units(&listing->heap, number, &unit, 1) ||
            (unit.kind == GH_UNIT_LARGE && !add_group(listing, &unit, number << GH_UNIT_SHIFT)))
            give_up_on(listing, blocks[i].mapping, blocks[i].mapping + blocks[i].mapping_bytes);
    }
}

/* Two groups overlap where one was freed while a running process was read, or the books are damaged. */
static void order_groups(struct listing *listing) {
    struct gh_block_list *list = listing->list;
    if (listing->found_count > 0)
        qsort(listing->found, listing->found_count, sizeof *listing->found, by_address);
    list->groups = xcalloc(listing->found_count + 1, sizeof *list->groups);
    for (size_t i = 0; i < listing->found_count; i++) {
        struct found_group found = listing->found[i];
        if (list->group_count > 0 && found.group.base < end_of(&list->groups[list->group_count - 1])) {
            give_up_on(listing, found.group.base, end_of(&found.group));
            continue;
        }
        found.group.first_slot = list->slot_count;
        list->slot_count += found.group.slots;
        listing->found[list->group_count] = found;
        list->groups[list->group_count++] = found.group;
    }
}

/* ---- States ---- */

static void read_pieces(struct listing *listing, const struct gh_piece *pieces, const size_t *owners,
                        size_t count) {
    const struct gh_source *source = listing->heap.source;
    for (size_t at = 0; at < count;) {
        long done = source->read(source, pieces + at, count - at);
        if (done <= 0) {
            const struct gh_block_group *group = &listing->list->groups[owners[at]];
            memset(pieces[at].copy, 0, pieces[at].bytes);
            give_up_on(listing, group->base, end_of(group));
            done = 1;
        }
        at += (size_t)done;
    }
}

static bool read_states(struct listing *listing) {
    struct gh_block_list *list = listing->list;
    struct gh_piece pieces[PIECES_PER_READ];
    size_t owners[PIECES_PER_READ], count = 0;
    list->states = calloc(list->slot_count + 1, sizeof *list->states);
    if (!list->states)
        return false;
    for (size_t i = 0; i < list->group_count; i++) {
        const struct gh_block_group *group = &list->groups[i];
        uint16_t *states = &list->states[group->first_slot];
        if (group->kind != GH_GROUP_SPAN) {
            *states = listing->found[i].state;
            continue;
        }
        owners[count] = i;
        pieces[count++] = (struct gh_piece){group->states_address, states, group->slots * sizeof *states};
        if (count == PIECES_PER_READ) {
            read_pieces(listing, pieces, owners, count);
            count = 0;
        }
    }
    read_pieces(listing, pieces, owners, count);
    return true;
}

static void count_live(struct gh_block_list *list) {
    for (const struct gh_block_group *group = list->groups; group < list->groups + list->group_count; group++)
        for (size_t slot = 0; slot < group->slots; slot++) {
            uint16_t state = list->states[group->first_slot + slot];
            list->live_blocks += gh_state_is_live(state);
            list->live_bytes += gh_size_in_group(group, state);
        }
}

/* ---- The index ---- */

static void index_groups(struct gh_block_list *list) {
    for (uint32_t rank = 1; rank <= list->group_count; rank++) {
        const struct gh_block_group *group = &list->groups[rank - 1];
        uint64_t last = (end_of(group) - 1) >> GH_UNIT_SHIFT;
        for (uint64_t unit = group->base >> GH_UNIT_SHIFT; unit <= last; unit++) {
            struct gh_block_leaf *leaf = &list->leaves[unit / GH_LEAF_UNITS];
            if (!leaf->last_groups && unit % GH_LEAF_UNITS == 0 && last - unit >= GH_LEAF_UNITS) {
                leaf->only_group = rank;
                unit += GH_LEAF_UNITS - 1;
                continue;
            }
            if (!leaf->last_groups)
                leaf->last_groups = xcalloc(GH_LEAF_UNITS, sizeof *leaf->last_groups);
            leaf->last_groups[unit % GH_LEAF_UNITS] = rank;
        }
    }
}

uint32_t gh_block_rank_below(const struct gh_block_list *list, uint32_t count, uint64_t address) {
    /* A unit has no more groups than bytes, so the search is bounded. Most often it ends at once. */
    uint32_t low = count > GH_UNIT_BYTES ? count - GH_UNIT_BYTES : 0;
    if (count == 0 || list->groups[count - 1].base <= address)
        return count;
    return low + (uint32_t)GH_RANK(list->groups + low, count - low, base, address);
}

/* ---- Samples ---- */

static void keep_sample(struct listing *listing, const struct gh_sample *sample) {
    struct gh_block_list *list = listing->list;
    struct gh_listed_block block;
    if (sample->block != 0 && sample->weight > 0 && sample->weight < 1e15F &&
        gh_block_find(list, sample->block, &block) && block.address == sample->block &&
        gh_state_is_live(block.state))
        *GH_APPEND(list->samples, list->sample_count, listing->sample_capacity) =
            (struct gh_listed_sample){sample->block, sample->site, sample->weight};
}

static void read_samples(struct listing *listing) {
    struct gh_block_list *list = listing->list;
    for (size_t i = 0; i < GH_SAMPLE_SHARDS; i++) {
        const struct gh_sample_shard *shard = &listing->profile.shards[i];
        uint64_t capacity = shard->count != 0 && shard->capacity <= MAX_TABLE_CAPACITY ? shard->capacity : 0;
        for (uint64_t at = 0; at < capacity; at += SAMPLES_PER_READ) {
            size_t count = GH_MIN(capacity - at, (uint64_t)SAMPLES_PER_READ);
            if (!gh_source_read(listing->heap.source, (uintptr_t)shard->table + at * sizeof(struct gh_sample),
                                listing->samples, count * sizeof(struct gh_sample)))
                break;
            for (size_t j = 0; j < count; j++)
                keep_sample(listing, &listing->samples[j]);
        }
    }
    if (list->sample_count > 0)
        qsort(list->samples, list->sample_count, sizeof *list->samples, by_address);
    /* A removal that was in progress leaves an entry in two places. */
    size_t kept = 0;
    for (size_t i = 0; i < list->sample_count; i++)
        if (kept == 0 || list->samples[kept - 1].block != list->samples[i].block)
            list->samples[kept++] = list->samples[i];
    list->sample_count = kept;
}

const struct gh_listed_sample *gh_block_sample(const struct gh_block_list *list, uint64_t address) {
    if (list->sample_count == 0)
        return NULL;
    return bsearch(&address, list->samples, list->sample_count, sizeof *list->samples, by_address);
}

/* ---- The list ---- */

static enum gh_inspect_error fill(struct listing *listing, uintptr_t root_address,
                                  const struct gh_mappings *mappings) {
    struct gh_block_list *list = listing->list;
    struct gh_heap_reader *heap = &listing->heap;
    struct gh_root root;
    if (root_address == 0)
        return GH_INSPECT_NO_LIBRARY;
    if (!gh_source_read(heap->source, root_address, &root, sizeof root) || root.layout != GH_LAYOUT_STAMP ||
        !gh_source_read(heap->source, (uintptr_t)root.profile, &listing->profile, sizeof listing->profile))
        return GH_INSPECT_CORRUPT;
    heap->address = (uintptr_t)root.heap;
    enum gh_inspect_error error = gh_heap_read_lists(heap);
    if (error)
        return error;
    list->is_in_change = heap->books.large.lock.word != GH_UNLOCKED;
    list_large_blocks(listing);
    list_guarded_blocks(listing);
    for (size_t i = 0; i < GH_BUFFER_COUNT(heap->arenas, struct gh_arena_place); i++)
        list_arena(listing, (const struct gh_arena_place *)heap->arenas.data + i);
    order_groups(listing);
    if (!read_states(listing) ||
        !gh_list_own_ranges(list, heap, root_address, &root, &listing->profile, mappings))
        return GH_INSPECT_NO_MEMORY;
    count_live(list);
    index_groups(list);
    read_samples(listing);
    list->unlisted_count = gh_ranges_settle(list->unlisted, list->unlisted_count);
    return GH_INSPECT_OK;
}

enum gh_inspect_error gh_block_list_read(struct gh_block_list *list, const struct gh_source *source,
                                         uintptr_t root_address, const struct gh_mappings *mappings) {
    *list = (struct gh_block_list){.leaves = xcalloc(GH_LEAF_COUNT, sizeof *list->leaves)};
    struct listing *listing = aligned_alloc(_Alignof(struct listing), sizeof *listing);
    if (!listing)
        return GH_INSPECT_NO_MEMORY;
    memset(listing, 0, sizeof *listing);
    listing->list = list;
    listing->heap.source = source;
    enum gh_inspect_error error = fill(listing, root_address, mappings);
    gh_heap_reader_free(&listing->heap);
    free(listing->found);
    free(listing);
    return error;
}

void gh_block_list_free(struct gh_block_list *list) {
    for (size_t i = 0; list->leaves && i < GH_LEAF_COUNT; i++)
        free(list->leaves[i].last_groups);
    free(list->leaves);
    free(list->groups);
    free(list->states);
    free(list->samples);
    free(list->own);
    free(list->emptied);
    free(list->unlisted);
    *list = (struct gh_block_list){0};
}
