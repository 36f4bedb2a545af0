#include "inspect/access_snapshot.h"

enum { MAX_STEP_SHIFT = 8, RING_TRIES = 4 };

/* Room for the walk of the shadow, which is too much for the stack of a program's thread. */
struct scratch {
    uint8_t regions[GH_SHADOW_ENTRIES(GH_REGION_SHIFT)];
    uint8_t tiles[GH_REGION_TILES];
    uint8_t lines[GH_TILE_LINES];
    uint64_t rings[GH_SERIES_COUNT][GH_RING_SLOTS];
};

static bool read_books(const struct gh_source *source, uintptr_t address, struct gh_access_books *books) {
    return gh_source_read(source, address, books, sizeof *books) &&
           books->merge_shift <= GH_TILE_SHIFT - GH_LINE_SHIFT && books->step_shift <= MAX_STEP_SHIFT;
}

static bool count_region(const struct gh_source *source, struct scratch *scratch, uintptr_t region,
                         unsigned merge_shift, uint64_t *total_lines) {
    uintptr_t first_tile = region * GH_REGION_TILES;
    if (!gh_source_read(source, GH_SHADOW_TILES + first_tile, scratch->tiles, sizeof scratch->tiles))
        return false;
    for (uintptr_t tile = 0; tile < GH_REGION_TILES; tile++) {
        if (scratch->tiles[tile] == GH_AGE_NEVER)
            continue;
        uintptr_t lines = GH_SHADOW_LINES + (first_tile + tile) * GH_TILE_LINES;
        if (!gh_source_read(source, lines, scratch->lines, sizeof scratch->lines))
            return false;
        *total_lines += gh_tile_count(scratch->lines, merge_shift, GH_AGE_NEVER + 1);
    }
    return true;
}

static bool count_lines(const struct gh_source *source, struct scratch *scratch, unsigned merge_shift,
                        uint64_t *total_lines) {
    *total_lines = 0;
    if (!gh_source_read(source, GH_SHADOW_REGIONS, scratch->regions, sizeof scratch->regions))
        return false;
    for (uintptr_t region = 0; region < sizeof scratch->regions; region++)
        if (scratch->regions[region] && !count_region(source, scratch, region, merge_shift, total_lines))
            return false;
    return true;
}

static void unroll_rings(const struct gh_access_books *books, const struct scratch *scratch,
                         struct gh_working_set *working_set) {
    for (unsigned n = 0; n < working_set->series_count; n++) {
        struct gh_series *series = &working_set->series[n];
        unsigned shift = n * books->step_shift;
        series->period_ms =
            books->period_ms > (uint64_t)INT64_MAX >> shift ? (uint64_t)INT64_MAX : books->period_ms << shift;
        series->samples = books->samples >> shift;
        series->count = GH_MIN(series->samples, (uint64_t)GH_SERIES_SAMPLES);
        for (size_t i = 0; i < series->count; i++)
            series->lines[i] = scratch->rings[n][(series->samples - series->count + i) % GH_RING_SLOTS];
    }
}

/* Reads the books and the rings as of one sample: again, if the sampler used up the spare slots meanwhile. */
static bool read_series(const struct gh_source *source, uintptr_t address, struct gh_access_books *books,
                        struct scratch *scratch, struct gh_working_set *working_set) {
    for (int attempt = 0; attempt < RING_TRIES; attempt++) {
        struct gh_access_books after;
        if (!read_books(source, address, books) ||
            !gh_source_read(source, (uintptr_t)books->rings, scratch->rings, sizeof scratch->rings) ||
            !read_books(source, address, &after))
            return false;
        if (after.samples - books->samples >= GH_RING_SLOTS - GH_SERIES_SAMPLES)
            continue;
        working_set->line_bytes = (uint64_t)1 << (GH_LINE_SHIFT + books->merge_shift);
        working_set->missed_periods = books->missed_periods;
        working_set->series_count = books->period_ms ? GH_SERIES_COUNT : 0;
        unroll_rings(books, scratch, working_set);
        return true;
    }
    return false;
}

static bool read_array(const struct gh_source *source, const void *address, size_t bytes,
                       struct gh_buffer *copy) {
    return gh_buffer_resize(copy, bytes) &&
           (bytes == 0 || gh_source_read(source, (uintptr_t)address, copy->data, bytes));
}

/* NULL on failure. */
static const struct gh_miss_books *read_misses(const struct gh_source *source,
                                               const struct gh_miss_books *books, struct gh_buffer *buffer) {
    uint64_t site_count;
    if (!gh_source_read(source, (uintptr_t)&books->site_count, &site_count, sizeof site_count) ||
        !read_array(source, books, gh_miss_books_bytes(site_count), buffer))
        return NULL;
    struct gh_miss_books *copy = buffer->data;
    copy->site_count = site_count;
    return copy;
}

const struct gh_access_snapshot *gh_access_read(struct gh_access_reader *reader,
                                                const struct gh_source *source, uintptr_t books,
                                                enum gh_depth depth) {
    if (!books || !gh_buffer_resize(&reader->snapshot, sizeof(struct gh_access_snapshot)) ||
        !gh_buffer_resize(&reader->scratch, sizeof(struct scratch)))
        return NULL;
    struct gh_access_snapshot *access = reader->snapshot.data;
    struct gh_working_set *working_set = &access->working_set;
    struct gh_access_books copy;
    if (!read_series(source, books, &copy, reader->scratch.data, working_set))
        return NULL;

    /* The total only grows, so a count from an earlier deep snapshot may still be the better figure. */
    uint64_t total_lines = copy.total_lines;
    bool is_due = depth >= GH_DEPTH_SITES || working_set->total_lines == 0;
    bool counts = depth == GH_DEPTH_DEEP || (copy.period_ms == 0 && is_due);
    if (counts && !count_lines(source, reader->scratch.data, copy.merge_shift, &total_lines))
        return NULL;
    working_set->total_lines = GH_MAX(working_set->total_lines, total_lines);

    if (depth >= GH_DEPTH_SITES) {
        bool has_watched =
            copy.watched &&
            read_array(source, copy.watched, GH_MAX_WATCHED * sizeof *copy.watched, &reader->watched);
        access->watched = has_watched ? reader->watched.data : NULL;
        access->sampled_ms = copy.sampled_ms;
    }
    if (copy.misses && !gh_source_read(source, (uintptr_t)&copy.misses->curve, &access->miss_curve,
                                       sizeof access->miss_curve))
        return NULL;
    if (copy.misses && depth == GH_DEPTH_DEEP)
        access->misses = read_misses(source, copy.misses, &reader->misses);
    if (depth == GH_DEPTH_DEEP)
        access->has_fields = copy.counts_fields &&
                             gh_read_field_counts(&reader->fields, source, &copy.fields, &access->fields);
    return access;
}

void gh_access_reader_close(struct gh_access_reader *reader) {
    struct gh_buffer *buffers[] = {&reader->snapshot, &reader->scratch, &reader->watched, &reader->misses};
    for (size_t i = 0; i < GH_COUNT_OF(buffers); i++)
        gh_buffer_free(buffers[i]);
    gh_field_reader_close(&reader->fields);
}

size_t gh_access_ranges(const struct gh_source *source, uintptr_t books, struct gh_profile_range *ranges,
                        size_t capacity) {
    struct gh_access_books copy;
    size_t count = 0;
    if (!books || !read_books(source, books, &copy))
        return 0;
    for (size_t i = 0; i < GH_ACCESS_RANGES && count < capacity; i++)
        if (copy.ranges[i].start)
            ranges[count++] = copy.ranges[i];
    return count;
}

uint64_t gh_access_idle_ms(const struct gh_access_snapshot *access, uint64_t serial) {
    for (size_t i = 0; access && access->watched && i < GH_MAX_WATCHED; i++) {
        const struct gh_watched_use *use = &access->watched[i];
        if (use->serial == serial && use->touched_ms != 0)
            return access->sampled_ms - GH_MIN(use->touched_ms, access->sampled_ms);
    }
    return GH_UNMEASURED;
}
