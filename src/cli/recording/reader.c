/* The lists, snapshots and stacks of an open recording. Every count and index in the file is checked. */
#include "cli/common/words.h"
#include "cli/recording/mapping_rows.h"
#include "cli/recording/reader_state.h"
#include "cli/recording/scans.h"

#include <inttypes.h>

static void hand_out(struct gh_recording *recording, void *list) {
    *GH_APPEND(recording->lists, recording->list_count, recording->list_capacity) = list;
    gh_recording_check(recording);
}

static bool expect(struct gh_recording *recording, bool condition) {
    return gh_database_check(&recording->database, condition ? SQLITE_OK : SQLITE_CORRUPT);
}

size_t gh_recording_processes(struct gh_recording *recording, const struct gh_recorded_process **processes) {
    struct gh_recorded_process *items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows = gh_database_select(&recording->database, &gh_processes_table, "ORDER BY id", 0, 0);
    for (struct gh_recorded_process row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, row.name != NULL && row.command != NULL))
            *GH_APPEND(items, count, capacity) = row;
    }
    hand_out(recording, items);
    *processes = items;
    return count;
}

size_t gh_recording_ticks(struct gh_recording *recording, uint64_t process_id, const struct gh_tick **ticks) {
    struct gh_tick *items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows = gh_database_select(&recording->database, &gh_ticks_table,
                                             "WHERE process_id = ?1 ORDER BY time_ms", process_id, 0);
    for (struct gh_tick row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, gh_is_measured(row.time_ms) && gh_is_measured(row.rss.total_bytes)))
            *GH_APPEND(items, count, capacity) = row;
    }
    hand_out(recording, items);
    *ticks = items;
    return count;
}

size_t gh_recording_service_ticks(struct gh_recording *recording, const struct gh_service_tick **ticks) {
    struct gh_service_tick *items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows =
        gh_database_select(&recording->database, &gh_service_ticks_table, "ORDER BY time_ms", 0, 0);
    for (struct gh_service_tick row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, gh_is_measured(row.time_ms) && gh_is_measured(row.processes)))
            *GH_APPEND(items, count, capacity) = row;
    }
    hand_out(recording, items);
    *ticks = items;
    return count;
}

bool gh_recording_tick_at(struct gh_recording *recording, uint64_t process_id, uint64_t time_ms,
                          struct gh_tick *tick) {
    return gh_database_get(
        gh_database_select(&recording->database, &gh_ticks_table,
                           "WHERE process_id = ?1 AND time_ms <= ?2 ORDER BY time_ms DESC LIMIT 1",
                           process_id, time_ms),
        NULL, tick);
}

bool gh_recording_tick_after(struct gh_recording *recording, uint64_t process_id, uint64_t time_ms,
                             struct gh_tick *tick) {
    return gh_database_get(
        gh_database_select(&recording->database, &gh_ticks_table,
                           "WHERE process_id = ?1 AND time_ms > ?2 ORDER BY time_ms LIMIT 1", process_id,
                           time_ms),
        NULL, tick);
}

/* The scan of a core is kept as a mark, and has no RSS. */
static bool is_sound(const struct gh_recorded_moment *moment) {
    return gh_is_measured(moment->time_ms) &&
           (gh_is_measured(moment->rss_bytes) || moment->kind == GH_MOMENT_MARK) &&
           (moment->kind == GH_MOMENT_MARK) == (moment->label != NULL);
}

size_t gh_recording_moments(struct gh_recording *recording, uint64_t process_id,
                            const struct gh_recorded_moment **moments) {
    struct gh_recorded_moment *items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows = gh_database_select(
        &recording->database, &gh_moments_table,
        "WHERE process_id = ?1 ORDER BY time_ms, kind IN ('latest', 'exit'), id", process_id, 0);
    for (struct gh_recorded_moment row; gh_database_next(&rows, &row, &row);) {
        if (expect(recording, is_sound(&row)))
            *GH_APPEND(items, count, capacity) = row;
    }
    hand_out(recording, items);
    *moments = items;
    return count;
}

/* Freed blocks stay resident for a while, and RSS may still creep up then. Such a moment no longer shows what
 * made the peak, so within 2% the live heap must be there too. */
bool gh_outdoes_peak(const struct gh_recorded_moment *later, const struct gh_recorded_moment *peak) {
    uint64_t margin_bytes = peak->rss_bytes / 50;
    return later->rss_bytes > peak->rss_bytes &&
           (later->rss_bytes - peak->rss_bytes > margin_bytes ||
            gh_minus_or_zero(gh_or_zero(peak->live_bytes), gh_or_zero(later->live_bytes)) <= margin_bytes);
}

size_t gh_peak_moment(const struct gh_recorded_moment *moments, size_t count) {
    size_t peak = count;
    for (size_t i = 0; i < count; i++) {
        if (moments[i].kind == GH_MOMENT_PEAK)
            return i;
        if (moments[i].depth == GH_DEPTH_DEEP &&
            (peak == count || gh_outdoes_peak(&moments[i], &moments[peak])))
            peak = i;
    }
    return peak < count ? peak : count - 1;
}

size_t gh_recording_site_history(struct gh_recording *recording, uint64_t process_id, uint32_t site_id,
                                 const struct gh_site_point **points) {
    static const struct gh_model_field columns[] = {
        GH_FIELD("time_ms", FIGURE, gh_site_point, time_ms, ),
        GH_FIELD("ifnull(site_totals.live_bytes, 0)", FIGURE, gh_site_point, live_bytes, ),
        GH_FIELD("ifnull(live_samples, 0)", FIGURE, gh_site_point, live_samples, ),
        {0}};
    static const struct gh_table history = {.name = "snapshots", .body = columns};
    struct gh_site_point *items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_rows rows =
        gh_database_select(&recording->database, &history,
                           "LEFT JOIN site_totals ON snapshot_id = id AND site_id = ?2 "
                           "WHERE process_id = ?1 ORDER BY time_ms, kind IN ('latest', 'exit'), id",
                           process_id, site_id);
    for (struct gh_site_point row; gh_database_next(&rows, NULL, &row);)
        *GH_APPEND(items, count, capacity) = row;
    hand_out(recording, items);
    *points = items;
    return count;
}

/* ---- Snapshots ---- */

static void load_identity(struct gh_recording *recording, const struct gh_recorded_moment *moment,
                          struct gh_snapshot *snapshot) {
    struct gh_recorded_process process = {0};
    gh_database_get(
        gh_database_select(&recording->database, &gh_processes_table, "WHERE id = ?1", moment->process_id, 0),
        NULL, &process);
    if (process.name == NULL || process.command == NULL) {
        expect(recording, false);
        return;
    }
    snapshot->depth = moment->depth;
    snapshot->monotonic_ms = moment->time_ms;
    snapshot->image = 1;
    snapshot->pid = process.pid;
    snapshot->parent_pid = process.parent_pid;
    gh_format(snapshot->name, sizeof snapshot->name, "%s", process.name);
    gh_format(snapshot->command, sizeof snapshot->command, "%s", process.command);
}

static void load_heap(struct gh_recording *recording, uint64_t id, struct gh_heap_snapshot *heap) {
    struct gh_rows rows = gh_database_select(&recording->database, &gh_classes_table,
                                             "WHERE snapshot_id = ?1 ORDER BY size_bytes", id, 0);
    for (struct gh_class_snapshot row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, heap->class_count < GH_COUNT_OF(heap->classes)))
            heap->classes[heap->class_count++] = row;
    }
    rows = gh_database_select(&recording->database, &gh_large_cache_table,
                              "WHERE snapshot_id = ?1 ORDER BY position", id, 0);
    for (struct gh_cached_mapping row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, heap->large.cache_count < GH_COUNT_OF(heap->large.cache)))
            heap->large.cache[heap->large.cache_count++] = row;
    }
}

static void load_sites(struct gh_recording *recording, uint64_t id, struct gh_snapshot *snapshot) {
    struct gh_profile_snapshot *profile = &snapshot->profile;
    /* A damaged count must not cost much time and memory. Nearly every site has samples, and so a row, unless
     * blocks were guarded. Then the depot's count vouches for it. */
    enum { MOST_WITHOUT_SAMPLES = 65536 };
    uint64_t rows_needed = gh_minus_or_zero(profile->site_count / 4, MOST_WITHOUT_SAMPLES / 4);
    if (!expect(recording, profile->site_count <= GH_DEPOT_MAX_STACKS + 1) ||
        !expect(
            recording,
            rows_needed == 0 ||
                (gh_is_measured(profile->depot_stacks) && profile->depot_stacks >= profile->site_count / 2) ||
                rows_needed <=
                    gh_database_number(&recording->database,
                                       "SELECT count(*) FROM site_totals WHERE snapshot_id = %" PRIu64, id)))
        return;
    profile->sites = xcalloc(profile->site_count, sizeof *profile->sites);
    for (uint32_t site = 0; site < profile->site_count; site++)
        profile->sites[site] =
            (struct gh_site){.id = site,
                             .pinned_bytes = gh_is_measured(snapshot->deep_age_ms) ? 0 : GH_UNMEASURED,
                             .cold_bytes = gh_is_measured(profile->cold_idle_ms) ? 0 : GH_UNMEASURED};
    struct gh_rows rows =
        gh_database_select(&recording->database, &gh_site_totals_table, "WHERE snapshot_id = ?1", id, 0);
    for (struct gh_site row; gh_database_next(&rows, NULL, &row);) {
        if (expect(recording, row.id < profile->site_count))
            profile->sites[row.id] = row;
    }
}

static struct gh_snapshot *read_snapshot(struct gh_recording *recording, uint64_t moment_id) {
    struct gh_snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    struct gh_recorded_moment moment = {0};
    bool found = gh_database_get(
        gh_database_select(&recording->database, &gh_snapshots_table, "WHERE id = ?1", moment_id, 0), &moment,
        snapshot);
    moment.rss_bytes = snapshot->rss.total_bytes;
    expect(recording, found && is_sound(&moment));
    load_identity(recording, &moment, snapshot);
    load_heap(recording, moment_id, &snapshot->heap);
    load_sites(recording, moment_id, snapshot);
    gh_load_mapping_rows(&recording->database, moment_id, snapshot);
    snapshot->leaks = gh_load_leaks(&recording->database, moment_id);
    if (gh_recording_check(recording))
        return snapshot;
    gh_recording_free_snapshot(snapshot);
    return NULL;
}

static void *copy_items(const void *items, size_t bytes) {
    return items != NULL ? xmemdup(items, bytes, bytes) : NULL;
}

/* Of one without a scan. */
static struct gh_snapshot *copy_snapshot(const struct gh_snapshot *snapshot) {
    struct gh_snapshot *copy = copy_items(snapshot, sizeof *snapshot);
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    copy->profile.sites = copy_items(profile->sites, profile->site_count * sizeof *profile->sites);
    copy->mapping_rows =
        copy_items(snapshot->mapping_rows, snapshot->mapping_row_count * sizeof *snapshot->mapping_rows);
    return copy;
}

struct gh_snapshot *gh_recording_load(struct gh_recording *recording, uint64_t moment_id) {
    enum { MOST_KEPT_SITES = 1 << 14 };
    for (size_t i = 0; i < GH_MIN(recording->kept_count, (size_t)GH_KEPT_SNAPSHOTS); i++)
        if (recording->kept[i].moment_id == moment_id && gh_recording_check(recording))
            return copy_snapshot(recording->kept[i].snapshot);
    struct gh_snapshot *snapshot = read_snapshot(recording, moment_id);
    if (snapshot != NULL && snapshot->leaks == NULL && snapshot->profile.site_count <= MOST_KEPT_SITES) {
        struct gh_kept_snapshot *kept = &recording->kept[recording->kept_count++ % GH_KEPT_SNAPSHOTS];
        gh_recording_free_snapshot(kept->snapshot);
        *kept = (struct gh_kept_snapshot){moment_id, copy_snapshot(snapshot)};
    }
    return snapshot;
}

void gh_recording_free_snapshot(struct gh_snapshot *snapshot) {
    if (snapshot == NULL)
        return;
    free(snapshot->profile.sites);
    free(snapshot->mapping_rows);
    gh_free_loaded_leaks(snapshot->leaks);
    free(snapshot);
}

struct gh_recorded_access gh_recording_access(struct gh_recording *recording, uint64_t moment_id) {
    struct gh_recorded_access access = {0};
    gh_database_get(
        gh_database_select(&recording->database, &gh_access_table, "WHERE snapshot_id = ?1", moment_id, 0),
        NULL, &access);
    gh_recording_check(recording);
    return access;
}

bool gh_recording_last_loss(struct gh_recording *recording, uint64_t process_id, uint64_t *lost_bytes) {
    static const struct gh_model_field columns[] = {GH_FIELD("lost_bytes", FIGURE, gh_leaks, lost_bytes, ),
                                                    {0}};
    static const struct gh_table losses = {.name = "snapshots", .body = columns};
    struct gh_leaks leaks = {.lost_bytes = GH_UNMEASURED};
    bool found = gh_database_get(
        gh_database_select(
            &recording->database, &losses,
            "JOIN scans ON snapshot_id = id WHERE process_id = ?1 ORDER BY time_ms DESC, id DESC LIMIT 1",
            process_id, 0),
        NULL, &leaks);
    *lost_bytes = leaks.lost_bytes;
    return gh_recording_check(recording) && found;
}

bool gh_recording_crash(struct gh_recording *recording, uint64_t process_id, struct gh_crash *crash) {
    bool found = gh_database_get(
        gh_database_select(&recording->database, &gh_crashes_table, "WHERE process_id = ?1", process_id, 0),
        NULL, crash);
    return gh_recording_check(recording) && found;
}

/* ---- Stacks ---- */

static void load_frames(struct gh_recording *recording) {
    size_t capacity = 0;
    struct gh_rows rows = gh_database_select(&recording->database, &gh_frames_table, "ORDER BY id", 0, 0);
    struct gh_row_key key;
    for (struct gh_frame row; gh_database_next(&rows, &key, &row);) {
        if (expect(recording, key.number == recording->frame_count + 1))
            *GH_APPEND(recording->frames, recording->frame_count, capacity) = row;
    }
}

static size_t read_stack(struct gh_recording *recording, uint64_t process_id, uint32_t site_id,
                         const struct gh_frame *const **frames) {
    if (recording->frames == NULL)
        load_frames(recording);
    const struct gh_frame **items = NULL;
    size_t count = 0, capacity = 0;
    struct gh_stack_row row = {0};
    gh_database_get(gh_database_select(&recording->database, &gh_sites_table,
                                       "WHERE process_id = ?1 AND site_id = ?2", process_id, site_id),
                    NULL, &row);
    for (const char *at = row.frame_ids; at != NULL && *(at += strspn(at, "[,] ")) != '\0';) {
        char *end = NULL;
        uint64_t id = strtoull(at, &end, 10);
        if (!expect(recording, id >= 1 && id <= recording->frame_count))
            break;
        *GH_APPEND(items, count, capacity) = &recording->frames[id - 1];
        at = end;
    }
    /* There can be hundreds of thousands of these, so each keeps no more than it needs. */
    if (row.frame_ids != NULL)
        gh_database_free_last_text(&recording->database);
    const struct gh_frame **fitted =
        items != NULL ? xmemdup(items, count * sizeof *items, count * sizeof *items) : NULL;
    free(items);
    hand_out(recording, fitted);
    *frames = fitted;
    return count;
}

struct known_stack {
    uint64_t process_id;
    uint32_t site_id, count;
    const struct gh_frame *const *frames;
};

static hashval_t hash_stack(const void *entry) {
    const struct known_stack *stack = entry;
    return (hashval_t)stack->process_id * 0x9e3779b9U + stack->site_id;
}

static int same_stack(const void *left, const void *right) {
    const struct known_stack *a = left, *b = right;
    return a->process_id == b->process_id && a->site_id == b->site_id;
}

/* Several viewers read the same process, so each stack is read from the file once. */
size_t gh_recording_stack(struct gh_recording *recording, uint64_t process_id, uint32_t site_id,
                          const struct gh_frame *const **frames) {
    if (recording->stacks == NULL)
        recording->stacks = htab_create(1024, hash_stack, same_stack, free);
    struct known_stack key = {.process_id = process_id, .site_id = site_id};
    void **slot = htab_find_slot(recording->stacks, &key, INSERT);
    if (*slot == NULL) {
        key.count = (uint32_t)read_stack(recording, process_id, site_id, &key.frames);
        *slot = xmemdup(&key, sizeof key, sizeof key);
    }
    const struct known_stack *stack = *slot;
    *frames = stack->frames;
    return stack->count;
}
