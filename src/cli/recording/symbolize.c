#include "cli/recording/symbolize.h"

#include "cli/common/bytes.h"
#include "cli/common/words.h"
#include "cli/recording/reader_state.h"
#include "cli/recording/replace.h"
#include "cli/symbols/debuginfod.h"
#include "cli/symbols/missing.h"
#include "cli/symbols/perf_map.h"

#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

/* A row of the table of frames. Ids must stay consecutive, so new inlined calls go at the end of the table.
 */
struct row {
    struct gh_frame frame;
    uint64_t first_inlined_id;
    size_t inlined_count;
    bool is_whole; /* one of several at its address, which so had its debug information */
};

struct gh_symbolizer {
    struct gh_replacement file;
    struct gh_symbols *symbols;
    struct row *rows; /* by id minus 1 */
    size_t row_count;
    uint64_t last_id;
    struct gh_table frames_table; /* with the columns that the file's format has */
    struct gh_model_field columns[16];
    struct gh_text_list texts; /* from perf maps */
    uint64_t started_unix_ms;
    bool is_same_host;
    struct gh_symbolized *result;
};

/* ---- Reading ---- */

static void load_rows(struct gh_symbolizer *job) {
    struct gh_database *database = &job->file.copy;
    size_t count = 0, capacity = 0;
    for (const struct gh_model_field *column = gh_frames_table.body;
         column->column && count + 1 < GH_COUNT_OF(job->columns); column++)
        if (sqlite3_table_column_metadata(database->handle, NULL, "frames", column->column, NULL, NULL, NULL,
                                          NULL, NULL) == SQLITE_OK)
            job->columns[count++] = *column;
    job->frames_table = gh_frames_table;
    job->frames_table.body = job->columns;
    struct gh_rows rows = gh_database_select(database, &job->frames_table, "ORDER BY id", 0, 0);
    struct gh_row_key key;
    for (struct row row = {0}; gh_database_next(&rows, &key, &row.frame);) {
        gh_database_check(database, key.number == job->row_count + 1 ? SQLITE_OK : SQLITE_CORRUPT);
        *GH_APPEND(job->rows, job->row_count, capacity) = row;
    }
    job->last_id = job->row_count;
}

/* The next id of a stack, or 0. */
static uint64_t next_id(struct gh_symbolizer *job, const char **ids) {
    char *end = NULL;
    if (!*ids || *(*ids += strspn(*ids, "[,] ")) == '\0')
        return 0;
    uint64_t id = strtoull(*ids, &end, 10);
    *ids = end;
    return gh_database_check(&job->file.copy, id >= 1 && id <= job->row_count ? SQLITE_OK : SQLITE_CORRUPT)
               ? id
               : 0;
}

static void note_whole_frames(struct gh_symbolizer *job) {
    struct gh_rows rows = gh_database_select(&job->file.copy, &gh_sites_table, "", 0, 0);
    for (struct gh_stack_row stack; gh_database_next(&rows, NULL, &stack);) {
        const char *ids = stack.frame_ids;
        bool follows_inlined = false;
        for (uint64_t id = 0; (id = next_id(job, &ids)) != 0;) {
            struct row *row = &job->rows[id - 1];
            row->is_whole |= follows_inlined || row->frame.inlined;
            follows_inlined = row->frame.inlined;
        }
        if (stack.frame_ids)
            gh_database_free_last_text(&job->file.copy);
    }
}

/* ---- Modules ---- */

static void put_frame(struct gh_symbolizer *job, uint64_t id, const struct gh_frame *frame) {
    gh_database_put(&job->file.copy, &job->frames_table, &(struct gh_row_key){.number = id}, frame);
}

static size_t parse_build_id(const char *text, uint8_t bytes[GH_MAX_BUILD_ID_BYTES]) {
    size_t count = text ? strlen(text) / 2 : 0;
    if (count == 0 || count > GH_MAX_BUILD_ID_BYTES || strspn(text, "0123456789abcdef") != 2 * count)
        return 0;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return count;
}

/* Without a build id, only its age can show that a file is still the one that was loaded. */
static bool is_untouched(const struct gh_symbolizer *job, const char *path) {
    struct stat status;
    return job->is_same_host && path[0] == '/' && stat(path, &status) == 0 &&
           (uint64_t)status.st_ctim.tv_sec * 1000 + (uint64_t)status.st_ctim.tv_nsec / 1000000 <=
               job->started_unix_ms;
}

static void look_up(struct gh_symbolizer *job, uint64_t id) {
    struct row *row = &job->rows[id - 1];
    const struct gh_frame old = row->frame, *const *frames = NULL;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    struct gh_symbol_module module = {
        .path = old.module, .build_id = build_id, .build_id_bytes = parse_build_id(old.build_id, build_id)};
    if (module.build_id_bytes == 0 && !is_untouched(job, old.module))
        return;
    size_t count = gh_symbols_resolve(job->symbols, 0, &module, old.address + 1, &frames);
    const struct gh_frame *found = frames[count - 1];
    if (!found->function || (old.file && !found->file) ||
        (old.function && count == 1 && (old.file || !found->file)))
        return;
    *(old.function ? &job->result->placed : &job->result->named) += 1;
    *row = (struct row){.frame = *found, .first_inlined_id = job->last_id + 1, .inlined_count = count - 1};
    put_frame(job, id, found);
    for (size_t i = 0; i + 1 < count; i++)
        put_frame(job, ++job->last_id, frames[i]);
}

static bool is_worth_fetching(const struct gh_frame *frame) {
    return !frame->function && frame->build_id && frame->module && !gh_is_runtime_module(frame->module);
}

static void look_up_all(struct gh_symbolizer *job, bool only_gaps) {
    struct gh_key_table wanted = {0};
    for (size_t i = 0; i < job->row_count; i++) {
        const struct row *row = &job->rows[i];
        const char *module = row->frame.module;
        if (module && (!only_gaps || is_worth_fetching(&row->frame)))
            gh_key_index(&wanted, module, strlen(module));
    }
    size_t wanted_count = wanted.count;
    for (uint64_t id = 1; id <= job->row_count; id++) {
        const char *module = job->rows[id - 1].frame.module;
        if (module && !job->rows[id - 1].is_whole &&
            gh_key_index(&wanted, module, strlen(module)) < wanted_count)
            look_up(job, id);
    }
    gh_symbols_end_progress(job->symbols);
    gh_key_table_free(&wanted);
}

struct new_stack {
    struct gh_row_key key;
    char *ids;
};

static void add_inlined_calls_to_stacks(struct gh_symbolizer *job) {
    struct gh_database *database = &job->file.copy;
    struct new_stack *stacks = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows = gh_database_select(database, &gh_sites_table, "", 0, 0);
    struct gh_row_key key = {0};
    for (struct gh_stack_row stack; gh_database_next(&rows, &key, &stack);) {
        struct gh_bytes text = {0};
        const char *ids = stack.frame_ids;
        for (uint64_t id = 0; (id = next_id(job, &ids)) != 0;) {
            for (size_t i = 0; i < job->rows[id - 1].inlined_count; i++)
                gh_bytes_print(&text, ",%" PRIu64, job->rows[id - 1].first_inlined_id + i);
            gh_bytes_print(&text, ",%" PRIu64, id);
        }
        if (text.length > 0) {
            text.data[0] = '[';
            gh_bytes_add(&text, "]", sizeof "]");
            *GH_APPEND(stacks, count, capacity) = (struct new_stack){key, text.data};
        }
        if (stack.frame_ids)
            gh_database_free_last_text(database);
    }
    for (size_t i = 0; i < count; i++) {
        gh_database_put(database, &gh_sites_table, &stacks[i].key, &(struct gh_stack_row){stacks[i].ids});
        free(stacks[i].ids);
    }
    free(stacks);
}

/* ---- Generated code ---- */

static int by_address(const void *left, const void *right) {
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    return (a->frame.address > b->frame.address) - (a->frame.address < b->frame.address);
}

static bool is_unnamed_code(const struct gh_frame *frame) {
    return !frame->module && !frame->function;
}

/* To free, in the order of their addresses. */
static struct row **unnamed_code_of(struct gh_symbolizer *job, uint64_t process_id, size_t *count) {
    struct row **found = NULL;
    size_t capacity = 0;
    bool *is_found = xcalloc(job->row_count, sizeof *is_found);
    struct gh_rows rows =
        gh_database_select(&job->file.copy, &gh_sites_table, "WHERE process_id = ?1", process_id, 0);
    for (struct gh_stack_row stack; gh_database_next(&rows, NULL, &stack);) {
        const char *ids = stack.frame_ids;
        for (uint64_t id = 0; (id = next_id(job, &ids)) != 0; is_found[id - 1] = true)
            if (!is_found[id - 1] && is_unnamed_code(&job->rows[id - 1].frame))
                *GH_APPEND(found, *count, capacity) = &job->rows[id - 1];
        if (stack.frame_ids)
            gh_database_free_last_text(&job->file.copy);
    }
    free(is_found);
    if (found)
        qsort((void *)found, *count, sizeof(void *), by_address);
    return found;
}

static void name_code_of(struct gh_symbolizer *job, uint64_t process_id, struct gh_perf_map *map) {
    size_t count = 0;
    struct row **rows = unnamed_code_of(job, process_id, &count);
    struct gh_frame *frames = xcalloc(count, sizeof *frames);
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct gh_frame){.address = rows[i]->frame.address, .language = rows[i]->frame.language};
    if (count > 0)
        gh_perf_map_name(map, frames, count);
    for (size_t i = 0; i < count; i++) {
        rows[i]->frame = frames[i];
        if (!frames[i].function)
            continue;
        put_frame(job, (uint64_t)(rows[i] - job->rows) + 1, &frames[i]);
        *GH_APPEND(job->texts.items, job->texts.count, job->texts.capacity) = frames[i].function;
        *GH_APPEND(job->texts.items, job->texts.count, job->texts.capacity) = frames[i].file;
        job->result->named++;
    }
    free(frames);
    free((void *)rows);
}

/* A process that has the same pid and started later is another one, and so is its map. */
static void name_code(struct gh_symbolizer *job) {
    static const struct gh_model_field columns[] = {
        GH_FIELD("id", FIGURE, gh_recorded_process, id, ),
        GH_FIELD("pid", INT, gh_recorded_process, pid, ),
        GH_FIELD("first_ms", FIGURE, gh_recorded_process, first_ms, ),
        GH_FIELD("CASE ending WHEN 'running' THEN NULL ELSE last_ms END", FIGURE, gh_recorded_process,
                 last_ms, ),
        {0}};
    static const struct gh_table processes = {.name = "processes", .body = columns};
    struct gh_rows rows = gh_database_select(&job->file.copy, &processes, "WHERE ending != 'exec'", 0, 0);
    for (struct gh_recorded_process process; gh_database_next(&rows, NULL, &process);) {
        time_t seen = (time_t)((job->started_unix_ms + process.first_ms) / 1000);
        struct gh_perf_map map;
        bool lives = gh_perf_map_open(&map, process.pid, job->file.status.st_uid, seen);
        if (gh_is_measured(process.last_ms))
            map.until = (time_t)((job->started_unix_ms + process.last_ms) / 1000);
        if ((!lives || map.since <= seen + GH_CLOCK_SLACK_SECONDS) && gh_perf_map_changed(&map))
            name_code_of(job, process.id, &map);
        gh_perf_map_close(&map);
    }
}

/* ---- The whole ---- */

static int largest_first(const void *left, const void *right) {
    const struct gh_name_gap *a = left, *b = right;
    return (a->frame_count < b->frame_count) - (a->frame_count > b->frame_count);
}

static void list_gaps(const struct gh_symbolizer *job, struct gh_symbolized *result) {
    struct gh_key_table kinds = {0};
    size_t capacity = 0;
    for (size_t i = 0; i < job->row_count; i++) {
        const struct row *row = &job->rows[i];
        const struct gh_frame *frame = &row->frame;
        if (frame->function)
            continue;
        const char *kind = frame->build_id ? frame->build_id
                           : frame->module ? frame->module
                                           : frame->language;
        size_t index = gh_key_index(&kinds, kind ? kind : "", kind ? strlen(kind) : 0);
        if (index == result->gap_count)
            GH_APPEND(result->gaps, result->gap_count, capacity)->frame = *frame;
        result->gaps[index].frame_count++;
    }
    if (result->gaps)
        qsort(result->gaps, result->gap_count, sizeof *result->gaps, largest_first);
    gh_key_table_free(&kinds);
}

static bool read_origin(struct gh_symbolizer *job, const char *path) {
    struct gh_recording *recording = gh_recording_open(path);
    if (!recording)
        return false;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    job->is_same_host = strcmp(host, recording->info.host) == 0;
    job->started_unix_ms = gh_or_zero(recording->info.started_unix_ms);
    gh_recording_close(recording);
    return true;
}

static bool symbolize(const char *path, bool only_gaps, struct gh_symbolized *result) {
    struct gh_symbolizer *job = xcalloc(1, sizeof *job);
    *result = (struct gh_symbolized){.owner = job};
    job->result = result;
    if (!read_origin(job, path) || !gh_replacement_begin(&job->file, path))
        return false;
    job->symbols = gh_symbols_open(true);
    load_rows(job);
    note_whole_frames(job);
    gh_database_execute(&job->file.copy, "BEGIN");
    if (job->file.copy.error == 0)
        look_up_all(job, only_gaps);
    if (job->is_same_host && !only_gaps)
        name_code(job);
    if (job->last_id > job->row_count)
        add_inlined_calls_to_stacks(job);
    gh_database_execute(&job->file.copy, "COMMIT");
    list_gaps(job, result);
    return (result->named + result->placed == 0 && job->file.copy.error == 0) ||
           gh_replacement_commit(&job->file);
}

bool gh_symbolize(const char *path, struct gh_symbolized *result) {
    if (symbolize(path, false, result))
        return true;
    gh_symbolized_free(result);
    return false;
}

void gh_symbolized_free(struct gh_symbolized *result) {
    struct gh_symbolizer *job = result->owner;
    for (size_t i = 0; i < job->texts.count; i++)
        free((void *)job->texts.items[i]);
    free((void *)job->texts.items);
    free(job->rows);
    gh_symbols_close(job->symbols);
    gh_replacement_end(&job->file);
    free(job);
    free(result->gaps);
}

static bool has_gap_worth_fetching(struct gh_recording *recording) {
    struct gh_rows rows =
        gh_database_select(&recording->database, &gh_frames_table, "WHERE function IS NULL", 0, 0);
    bool has_gap = false;
    for (struct gh_frame frame; !has_gap && gh_database_next(&rows, NULL, &frame);)
        has_gap = is_worth_fetching(&frame);
    gh_database_stop(&rows);
    return has_gap;
}

struct gh_recording *gh_fetch_missing_names(struct gh_recording *recording) {
    if (!gh_debuginfod_is_set() || !has_gap_worth_fetching(recording))
        return recording;
    char *path = xstrdup(recording->path);
    gh_recording_close(recording);
    struct gh_symbolized result;
    gh_debuginfod_allow(false);
    symbolize(path, true, &result);
    gh_symbolized_free(&result);
    recording = gh_recording_open(path);
    free(path);
    return recording;
}
