#include "inspect/profile_reader.h"

#include <string.h>

enum { MAX_PATH_BYTES = 1 << 28 };

static uint64_t stacks_left_out(const struct gh_profile_reader *reader) {
    return reader->most_stacks ? gh_minus_or_zero(reader->books.depot.starts.count, reader->most_stacks) : 0;
}

enum gh_inspect_error gh_profile_read_counters(struct gh_profile_reader *reader,
                                               struct gh_profile_snapshot *profile) {
    const struct gh_profile_books *books = &reader->books;
    if (!gh_source_read(reader->source, reader->address, &reader->books, sizeof reader->books))
        return GH_INSPECT_CORRUPT;
    profile->sample_bytes = books->sample_bytes;
    profile->samples_dropped = books->samples_dropped;
    profile->depot_stacks = books->depot.starts.count;
    profile->depot_bytes = books->depot.bytes;
    profile->depot_dropped = books->depot.dropped + stacks_left_out(reader);
    _Static_assert(sizeof books->scripts.python_unread < sizeof profile->python_unread,
                   "a zero byte follows");
    memcpy(profile->python_unread, books->scripts.python_unread, sizeof books->scripts.python_unread);
    return GH_INSPECT_OK;
}

static uintptr_t entry_address(const struct gh_log *log, uint64_t index, size_t entry_bytes) {
    unsigned chunk = gh_log_chunk_of(index, entry_bytes);
    return (uintptr_t)log->chunks[chunk] + (index - gh_log_chunk_start(chunk, entry_bytes)) * entry_bytes;
}

/* Appends the entries that `copy` lacks. */
static enum gh_inspect_error copy_log(const struct gh_source *source, const struct gh_log *log,
                                      size_t entry_bytes, uint64_t max_count, struct gh_buffer *copy) {
    uint64_t at = copy->used_bytes / entry_bytes;
    if (log->count > max_count || log->count < at)
        return GH_INSPECT_CORRUPT;
    while (at < log->count) {
        unsigned chunk = gh_log_chunk_of(at, entry_bytes);
        uint64_t count = GH_MIN(log->count, gh_log_chunk_start(chunk + 1, entry_bytes)) - at;
        void *entries = gh_buffer_extend(copy, count * entry_bytes);
        if (!entries)
            return GH_INSPECT_NO_MEMORY;
        if (!gh_source_read(source, entry_address(log, at, entry_bytes), entries, count * entry_bytes))
            return GH_INSPECT_CORRUPT;
        at += count;
    }
    return GH_INSPECT_OK;
}

/* Makes the logs end with the last stack that is kept. All its words come before the start of the next. */
static bool cut_logs(const struct gh_profile_reader *reader, struct gh_log *sites,
                     struct gh_depot_books *depot) {
    if (reader->most_stacks)
        sites->count = GH_MIN(sites->count, reader->most_stacks + 1);
    uint32_t end = 0;
    if (stacks_left_out(reader) == 0)
        return true;
    if (!gh_source_read(reader->source, entry_address(&depot->starts, reader->most_stacks, sizeof end), &end,
                        sizeof end))
        return false;
    depot->starts.count = reader->most_stacks;
    depot->words.count = GH_MAX(GH_BUFFER_COUNT(reader->words, uint64_t), (uint64_t)end);
    return true;
}

static void add_sums(struct gh_site_sums *sums, const struct gh_site_sums *more) {
    sums->bytes += more->bytes;
    sums->block_parts += more->block_parts;
    sums->samples += more->samples;
}

/* The totals that were not copied go to site 0. */
static enum gh_inspect_error add_other_sites(struct gh_profile_reader *reader) {
    enum { SITES_PER_READ = 4096 };
    const struct gh_log *log = &reader->books.sites;
    struct gh_site_totals *dropped = reader->totals.data;
    if (log->count > GH_DEPOT_MAX_STACKS + 1)
        return GH_INSPECT_CORRUPT;
    for (uint64_t at = GH_BUFFER_COUNT(reader->totals, struct gh_site_totals); at < log->count;) {
        uint64_t chunk_end = gh_log_chunk_start(gh_log_chunk_of(at, sizeof *dropped) + 1, sizeof *dropped);
        size_t count = GH_MIN(GH_MIN(log->count, chunk_end) - at, (uint64_t)SITES_PER_READ);
        if (!gh_buffer_resize(&reader->samples, count * sizeof *dropped))
            return GH_INSPECT_NO_MEMORY;
        if (!gh_source_read(reader->source, entry_address(log, at, sizeof *dropped), reader->samples.data,
                            reader->samples.used_bytes))
            return GH_INSPECT_CORRUPT;
        for (const struct gh_site_totals *totals = reader->samples.data; count > 0; count--, at++, totals++) {
            add_sums(&dropped->allocated, &totals->allocated);
            add_sums(&dropped->freed, &totals->freed);
        }
    }
    return GH_INSPECT_OK;
}

/* After the depot's counts, and places before texts, so that each has all that the one before refers to. */
static bool read_scripts(const struct gh_profile_reader *reader, struct gh_script_books *scripts) {
    uintptr_t at = reader->address + offsetof(struct gh_profile_books, scripts);
    return gh_source_read(reader->source, at + offsetof(struct gh_script_books, places), &scripts->places,
                          sizeof scripts->places) &&
           gh_source_read(reader->source, at + offsetof(struct gh_script_books, texts), &scripts->texts,
                          sizeof scripts->texts);
}

static enum gh_inspect_error copy_logs(struct gh_profile_reader *reader) {
    const struct gh_profile_books *books = &reader->books;
    struct gh_log sites = books->sites;
    struct gh_depot_books depot = books->depot;
    struct gh_script_books scripts;
    if (!cut_logs(reader, &sites, &depot) || !read_scripts(reader, &scripts))
        return GH_INSPECT_CORRUPT;
    const struct {
        const struct gh_log *log;
        size_t entry_bytes;
        uint64_t max_count;
        struct gh_buffer *copy;
    } logs[] = {
        {&sites, sizeof(struct gh_site_totals), GH_DEPOT_MAX_STACKS + 1, &reader->totals},
        {&depot.starts, sizeof(uint32_t), GH_DEPOT_MAX_STACKS, &reader->starts},
        {&depot.words, sizeof(uint64_t), GH_DEPOT_MAX_WORDS, &reader->words},
        {&books->modules, sizeof(struct gh_profile_module), GH_MAX_MODULES, &reader->raw_modules},
        {&books->paths, 1, MAX_PATH_BYTES, &reader->raw_paths},
        {&scripts.places, sizeof(struct gh_script_place), GH_MAX_PLACES, &reader->places},
        {&scripts.texts, 1, GH_MAX_SCRIPT_TEXT_BYTES, &reader->texts},
    };
    reader->totals.used_bytes = 0;
    enum gh_inspect_error error = GH_INSPECT_OK;
    for (size_t i = 0; i < GH_COUNT_OF(logs) && !error; i++)
        error = copy_log(reader->source, logs[i].log, logs[i].entry_bytes, logs[i].max_count, logs[i].copy);
    return error ? error : add_other_sites(reader);
}

static uint64_t whole_blocks(uint64_t block_parts) {
    return block_parts / GH_BLOCK_PARTS + (block_parts % GH_BLOCK_PARTS >= GH_BLOCK_PARTS / 2);
}

static bool build_sites(struct gh_profile_reader *reader, struct gh_profile_snapshot *profile) {
    size_t known = GH_BUFFER_COUNT(reader->sites, struct gh_site);
    size_t count = GH_MIN(GH_BUFFER_COUNT(reader->totals, struct gh_site_totals), profile->start_count + 1);
    if (!gh_buffer_resize(&reader->sites, count * sizeof(struct gh_site)))
        return false;
    profile->sites = reader->sites.data;
    profile->site_count = count;
    for (size_t id = 0; id < count; id++) {
        const struct gh_site_totals *totals = (const struct gh_site_totals *)reader->totals.data + id;
        uint64_t live_samples = gh_minus_or_zero(totals->allocated.samples, totals->freed.samples);
        uint64_t pinned_bytes = id < known ? profile->sites[id].pinned_bytes : GH_UNMEASURED;
        profile->sites[id] = (struct gh_site){
            .id = (uint32_t)id,
            .live_bytes = gh_minus_or_zero(totals->allocated.bytes, totals->freed.bytes),
            .live_blocks =
                whole_blocks(gh_minus_or_zero(totals->allocated.block_parts, totals->freed.block_parts)),
            .live_samples = live_samples,
            .allocated_bytes = totals->allocated.bytes,
            .allocated_blocks = whole_blocks(totals->allocated.block_parts),
            .allocated_samples = totals->allocated.samples,
            .pinned_bytes = pinned_bytes,
            .cold_bytes = GH_UNMEASURED,
        };
    }
    return true;
}

/* Only the samples know which process allocated them. A table that is being replaced is left out. */
static bool count_inherited(struct gh_profile_reader *reader, struct gh_profile_snapshot *profile) {
    enum { SAMPLES_PER_READ = 2048, MAX_CAPACITY = 1 << 26 };
    const struct gh_profile_books *books = &reader->books;
    if (books->generation == 0)
        return true;
    if (!gh_buffer_resize(&reader->samples, SAMPLES_PER_READ * sizeof(struct gh_sample)))
        return false;
    const struct gh_sample *samples = reader->samples.data;
    for (const struct gh_sample_shard *shard = books->shards; shard < books->shards + GH_SAMPLE_SHARDS;
         shard++) {
        uint64_t capacity = shard->count != 0 && shard->capacity <= MAX_CAPACITY ? shard->capacity : 0;
        for (uint64_t at = 0; at < capacity; at += SAMPLES_PER_READ) {
            size_t count = GH_MIN(capacity - at, (uint64_t)SAMPLES_PER_READ);
            if (!gh_source_read(reader->source, (uintptr_t)shard->table + at * sizeof *samples,
                                reader->samples.data, count * sizeof *samples))
                break;
            for (const struct gh_sample *sample = samples; sample < samples + count; sample++) {
                if (sample->block == 0 || sample->generation == (uint8_t)books->generation ||
                    sample->site >= profile->site_count ||
                    !(sample->weight >= 1 && sample->weight < 1e15 &&
                      (double)sample->size_bytes * sample->weight < 1e18))
                    continue;
                struct gh_site *site = &profile->sites[sample->site];
                site->inherited_bytes =
                    GH_MIN(site->inherited_bytes + gh_sample_sums(sample).bytes, site->live_bytes);
            }
        }
    }
    return true;
}

static const char *loader_path(const struct gh_profile_reader *reader,
                               const struct gh_profile_module *module) {
    if (module->path_at >= reader->raw_paths.used_bytes)
        return "";
    const char *path = (const char *)reader->raw_paths.data + module->path_at;
    return memchr(path, '\0', reader->raw_paths.used_bytes - module->path_at) ? path : "";
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The path of what is mapped where the module was, if that is still the module; or "". */
static const char *mapped_path(const struct gh_profile_reader *reader, const struct gh_mappings *mappings,
                               const struct gh_profile_module *module) {
    const struct gh_mapping *mapping = gh_mapping_at(mappings, module->start);
    const char *path = mapping ? gh_mapping_path(mappings, mapping) : "";
    const char *given = loader_path(reader, module);
    if (path[0] != '/')
        return "";
    if (given[0] == '\0' || strcmp(last_component(given), last_component(path)) == 0)
        return path;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    size_t bytes = GH_MIN(module->build_id_bytes, sizeof build_id);
    bool is_same = bytes > 0 && gh_source_read(reader->source, module->build_id_address, build_id, bytes) &&
                   memcmp(build_id, module->build_id, bytes) == 0;
    return is_same ? path : "";
}

/* The loader has no path for the program, and a relative one for what dlopen was given so. */
static bool find_full_paths(struct gh_profile_reader *reader, const struct gh_mappings *mappings,
                            size_t count) {
    size_t known = GH_BUFFER_COUNT(reader->full_path_offsets, size_t);
    if (!gh_buffer_resize(&reader->full_path_offsets, count * sizeof(size_t)))
        return false;
    size_t *offsets = reader->full_path_offsets.data;
    for (size_t i = 0; i < count; i++) {
        const struct gh_profile_module *module =
            (const struct gh_profile_module *)reader->raw_modules.data + i;
        if (i >= known)
            offsets[i] = SIZE_MAX;
        if (offsets[i] != SIZE_MAX || loader_path(reader, module)[0] == '/')
            continue;
        const char *path = mapped_path(reader, mappings, module);
        if (path[0] == '\0')
            continue;
        size_t bytes = strlen(path) + 1;
        char *copy = gh_buffer_extend(&reader->full_paths, bytes);
        if (!copy)
            return false;
        memcpy(copy, path, bytes);
        offsets[i] = reader->full_paths.used_bytes - bytes;
    }
    return true;
}

static bool build_modules(struct gh_profile_reader *reader, const struct gh_mappings *mappings,
                          struct gh_profile_snapshot *profile) {
    size_t count = GH_BUFFER_COUNT(reader->raw_modules, struct gh_profile_module);
    if (!find_full_paths(reader, mappings, count) ||
        !gh_buffer_resize(&reader->modules, count * sizeof(struct gh_module)))
        return false;
    struct gh_module *modules = reader->modules.data;
    for (size_t i = 0; i < count; i++) {
        const struct gh_profile_module *raw = (const struct gh_profile_module *)reader->raw_modules.data + i;
        size_t offset = ((const size_t *)reader->full_path_offsets.data)[i];
        modules[i] = (struct gh_module){
            .path = offset == SIZE_MAX ? loader_path(reader, raw)
                                       : (const char *)reader->full_paths.data + offset,
            .start = raw->start,
            .end = raw->end,
            .bias = raw->bias,
            .build_id_bytes = GH_MIN(raw->build_id_bytes, (uint32_t)GH_MAX_BUILD_ID_BYTES),
        };
        memcpy(modules[i].build_id, raw->build_id, sizeof raw->build_id);
    }
    profile->modules = modules;
    profile->module_count = count;
    return true;
}

static enum gh_inspect_error read_watched(struct gh_profile_reader *reader,
                                          struct gh_profile_snapshot *profile) {
    profile->watched_count = 0;
    if (!reader->books.watched)
        return GH_INSPECT_OK;
    if (!gh_buffer_resize(&reader->watched, GH_MAX_WATCHED * sizeof(struct gh_watched_block)))
        return GH_INSPECT_NO_MEMORY;
    struct gh_watched_block *blocks = reader->watched.data;
    if (!gh_source_read(reader->source, (uintptr_t)reader->books.watched, blocks, reader->watched.used_bytes))
        return GH_INSPECT_CORRUPT;
    for (size_t i = 0; i < GH_MAX_WATCHED; i++)
        if (blocks[i].block != 0 && blocks[i].site < profile->site_count)
            blocks[profile->watched_count++] = blocks[i];
    profile->watched = blocks;
    return GH_INSPECT_OK;
}

enum gh_inspect_error gh_profile_read_sites(struct gh_profile_reader *reader,
                                            const struct gh_mappings *mappings,
                                            struct gh_profile_snapshot *profile) {
    enum gh_inspect_error error = copy_logs(reader);
    if (error)
        return error;
    profile->starts = reader->starts.data;
    profile->start_count = GH_BUFFER_COUNT(reader->starts, uint32_t);
    profile->words = reader->words.data;
    profile->word_count = GH_BUFFER_COUNT(reader->words, uint64_t);
    reader->scripts = (struct gh_script_snapshot){reader->places.data, reader->texts.data,
                                                  GH_BUFFER_COUNT(reader->places, struct gh_script_place),
                                                  reader->texts.used_bytes};
    profile->scripts = &reader->scripts;
    profile->cold_idle_ms = GH_UNMEASURED;
    if (!build_sites(reader, profile) || !count_inherited(reader, profile) ||
        !build_modules(reader, mappings, profile))
        return GH_INSPECT_NO_MEMORY;
    return read_watched(reader, profile);
}

void gh_profile_reader_free(struct gh_profile_reader *reader) {
    struct gh_buffer *buffers[] = {&reader->starts,      &reader->words,
                                   &reader->raw_modules, &reader->raw_paths,
                                   &reader->totals,      &reader->sites,
                                   &reader->modules,     &reader->watched,
                                   &reader->full_paths,  &reader->full_path_offsets,
                                   &reader->samples,     &reader->places,
                                   &reader->texts};
    for (size_t i = 0; i < GH_COUNT_OF(buffers); i++)
        gh_buffer_free(buffers[i]);
}

void gh_profile_snapshot_clear(struct gh_profile_snapshot *profile) {
    *profile = (struct gh_profile_snapshot){.sample_bytes = GH_UNMEASURED,
                                            .samples_dropped = GH_UNMEASURED,
                                            .depot_stacks = GH_UNMEASURED,
                                            .depot_bytes = GH_UNMEASURED,
                                            .depot_dropped = GH_UNMEASURED,
                                            .cold_idle_ms = GH_UNMEASURED};
}
