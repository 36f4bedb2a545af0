/* What the writer keeps of each reading. */
#include "cli/recording/mapping_rows.h"
#include "cli/recording/scans.h"
#include "cli/recording/writer_state.h"

static bool class_was_used(const struct gh_class_snapshot *class) {
    return class->popped != 0 || class->releases_attempted != 0 ||
           (gh_is_measured(class->resident_bytes) && class->resident_bytes != 0);
}

static void store_heap(struct gh_database *database, struct gh_stored_snapshot *stored,
                       const struct gh_heap_snapshot *heap) {
    struct gh_row_key key = {.parent_id = stored->id};
    for (size_t i = 0; i < heap->class_count; i++) {
        const struct gh_class_snapshot *class = &heap->classes[i];
        // NOLINTNEXTLINE(*-memory-comparison,cert-exp42-c,cert-flp37-c): other padding only costs a write
        if (stored->has_class[i] ? memcmp(class, &stored->classes[i], sizeof *class) != 0
                                 : class_was_used(class)) {
            gh_database_put(database, &gh_classes_table, &key, class);
            stored->has_class[i] = true;
        }
    }
    for (key.number = 0; key.number < heap->large.cache_count; key.number++)
        gh_database_put(database, &gh_large_cache_table, &key, &heap->large.cache[key.number]);
    if (stored->cache_count > heap->large.cache_count)
        gh_database_execute(database,
                            "DELETE FROM large_cache WHERE snapshot_id = %" PRIu64 " AND position >= %zu",
                            stored->id, heap->large.cache_count);
    stored->cache_count = heap->large.cache_count;
}

static bool same_totals(const struct gh_site *a, const struct gh_site *b) {
    return a->allocated_samples == b->allocated_samples && a->live_samples == b->live_samples &&
           a->allocated_bytes == b->allocated_bytes && a->live_bytes == b->live_bytes &&
           a->pinned_bytes == b->pinned_bytes && a->cold_bytes == b->cold_bytes &&
           a->inherited_bytes == b->inherited_bytes && a->resident_bytes == b->resident_bytes &&
           a->pss_bytes == b->pss_bytes;
}

static void store_sites(struct gh_database *database, const struct gh_stored_snapshot *stored,
                        const struct gh_profile_snapshot *profile) {
    struct gh_row_key key = {.parent_id = stored->id};
    for (size_t id = 0; id < profile->site_count; id++) {
        const struct gh_site *site = &profile->sites[id];
        if (site->allocated_samples != 0 &&
            (id >= stored->site_count || !same_totals(site, &stored->sites[id])))
            gh_database_put(database, &gh_site_totals_table, &key, site);
    }
}

static bool same_row(const struct gh_mapping_row *a, const struct gh_mapping_row *b) {
    return a->part == b->part && a->site_id == b->site_id && a->address == b->address &&
           a->pieces == b->pieces && a->mapped_bytes == b->mapped_bytes &&
           a->resident_bytes == b->resident_bytes && strcmp(a->name, b->name) == 0;
}

static void store_rows(struct gh_database *database, const struct gh_stored_snapshot *stored,
                       const struct gh_snapshot *snapshot) {
    for (struct gh_row_key key = {.parent_id = stored->id}; key.number < snapshot->mapping_row_count;
         key.number++) {
        const struct gh_mapping_row *row = &snapshot->mapping_rows[key.number];
        if (key.number >= stored->row_count || !same_row(row, &stored->rows[key.number]))
            gh_database_put(database, &gh_mappings_table, &key, row);
    }
    if (stored->row_count > snapshot->mapping_row_count)
        gh_database_execute(database,
                            "DELETE FROM mappings WHERE snapshot_id = %" PRIu64 " AND position >= %zu",
                            stored->id, snapshot->mapping_row_count);
}

void gh_forget_snapshot(struct gh_stored_snapshot *stored) {
    free(stored->classes);
    free(stored->sites);
    free(stored->rows);
    *stored = (struct gh_stored_snapshot){0};
}

static void drop_snapshot(struct gh_writer *writer, struct gh_stored_snapshot *stored) {
    if (stored->id != 0)
        gh_database_execute(&writer->database, "DELETE FROM snapshots WHERE id = %" PRIu64, stored->id);
    gh_forget_snapshot(stored);
}

static void store_snapshot(struct gh_writer_process *process, struct gh_stored_snapshot *stored,
                           const struct gh_reading *reading, enum gh_moment_kind kind) {
    struct gh_database *database = &process->writer->database;
    const struct gh_snapshot *snapshot = reading->snapshot;
    if (stored->id == 0)
        stored->id = ++process->writer->last_snapshot_id;
    struct gh_recorded_moment moment = {.id = stored->id,
                                        .process_id = process->row.id,
                                        .time_ms = reading->time_ms,
                                        .kind = kind,
                                        .label = kind == GH_MOMENT_MARK ? reading->label : NULL,
                                        .rss_bytes = snapshot->rss.total_bytes,
                                        .depth = snapshot->depth};
    gh_database_put(database, &gh_snapshots_table, &moment, snapshot);
    store_heap(database, stored, &snapshot->heap);
    store_sites(database, stored, &snapshot->profile);
    store_rows(database, stored, snapshot);
    if (reading->access.working_set != NULL || reading->access.structs != NULL)
        gh_database_put(database, &gh_access_table, &(struct gh_row_key){.parent_id = stored->id},
                        &reading->access);
}

static void keep_snapshot(struct gh_writer_process *process, const struct gh_reading *reading,
                          enum gh_moment_kind kind) {
    struct gh_stored_snapshot stored = {0};
    store_snapshot(process, &stored, reading, kind);
    if (reading->snapshot->leaks != NULL)
        gh_store_leaks(&process->writer->database, stored.id, reading->snapshot->leaks);
}

static void replace_snapshot(struct gh_writer_process *process, struct gh_stored_snapshot *stored,
                             const struct gh_reading *reading, enum gh_moment_kind kind) {
    const struct gh_profile_snapshot *profile = &reading->snapshot->profile;
    if (profile->site_count < stored->site_count || reading->snapshot->heap.class_count == 0)
        drop_snapshot(process->writer, stored);
    store_snapshot(process, stored, reading, kind);
    const struct gh_heap_snapshot *heap = &reading->snapshot->heap;
    stored->classes = xrealloc(stored->classes, sizeof heap->classes);
    memcpy(stored->classes, heap->classes, heap->class_count * sizeof *heap->classes);
    stored->sites =
        gh_grow(stored->sites, &stored->site_capacity, profile->site_count, sizeof *stored->sites);
    stored->site_count = profile->site_count;
    if (profile->site_count != 0)
        memcpy(stored->sites, profile->sites, profile->site_count * sizeof *stored->sites);
    stored->row_count = reading->snapshot->mapping_row_count;
    stored->rows = gh_grow(stored->rows, &stored->row_capacity, stored->row_count, sizeof *stored->rows);
    if (stored->row_count != 0)
        memcpy(stored->rows, reading->snapshot->mapping_rows, stored->row_count * sizeof *stored->rows);
}

/* Splits the heap of a shallow reading as the last deep one was split. Growth counts as live, since pages
 * only become resident under live blocks; a heap that shrank keeps its proportions. */
static void carry_heap_parts(struct gh_rss *rss, const struct gh_rss *deep) {
    double scale =
        rss->heap_bytes < deep->heap_bytes ? (double)rss->heap_bytes / (double)deep->heap_bytes : 1;
    uint64_t rest = rss->heap_bytes;
    for (int part = GH_PART_HEAP_LIVE + 1; part < GH_HEAP_PART_COUNT; part++) {
        rss->parts[part] = GH_MIN(rest, (uint64_t)((double)deep->parts[part] * scale));
        rest -= rss->parts[part];
    }
    rss->parts[GH_PART_HEAP_LIVE] = rest;
}

static void replace_latest(struct gh_writer_process *process, struct gh_reading reading) {
    struct gh_snapshot carried = *reading.snapshot;
    if (carried.depth != GH_DEPTH_DEEP && gh_is_measured(carried.rss.heap_bytes) &&
        process->last_deep.total_bytes != 0)
        carry_heap_parts(&carried.rss, &process->last_deep);
    reading.snapshot = &carried;
    replace_snapshot(process, &process->latest, &reading, GH_MOMENT_LATEST);
}

static void add_tick(struct gh_writer_process *process, const struct gh_snapshot *snapshot,
                     uint64_t time_ms) {
    struct gh_tick tick = gh_tick_of(snapshot, time_ms);
    gh_database_put(&process->writer->database, &gh_ticks_table,
                    &(struct gh_row_key){.parent_id = process->row.id}, &tick);
    process->tick_count++;
}

static void update_process(struct gh_writer_process *process, const struct gh_snapshot *snapshot,
                           uint64_t time_ms) {
    struct gh_recorded_process *row = &process->row;
    memcpy(process->name, snapshot->name, sizeof process->name);
    if (snapshot->command[0] != '\0')
        memcpy(process->command, snapshot->command, sizeof process->command);
    if (!gh_is_measured(row->peak_bytes) || snapshot->rss.total_bytes > row->peak_bytes)
        row->peak_bytes = snapshot->rss.total_bytes;
    if (!gh_is_measured(row->high_water_bytes) || snapshot->rss.high_water_bytes > row->high_water_bytes)
        row->high_water_bytes = snapshot->rss.high_water_bytes;
    row->last_ms = time_ms;
    gh_writer_set_problem(process, snapshot->books);
}

/* Nothing is cold yet when a heap reaches its peak. So a later snapshot that has cold figures stands for the
 * peak, as long as it is within 2% of it. */
static bool shows_peak_with_cold(const struct gh_writer_process *process,
                                 const struct gh_snapshot *snapshot) {
    return gh_is_measured(snapshot->profile.cold_idle_ms) &&
           snapshot->rss.total_bytes >= process->highest.rss_bytes - process->highest.rss_bytes / 50 &&
           snapshot->heap.live_bytes >= process->highest.live_bytes - process->highest.live_bytes / 50;
}

static void update_peak(struct gh_writer_process *process, const struct gh_reading *reading) {
    const struct gh_snapshot *snapshot = reading->snapshot;
    struct gh_recorded_moment now = {.rss_bytes = snapshot->rss.total_bytes,
                                     .live_bytes = snapshot->heap.live_bytes};
    bool is_highest = gh_outdoes_peak(&now, &process->highest);
    if (is_highest)
        process->highest = now;
    if (is_highest && reading->kind != GH_MOMENT_LATEST)
        drop_snapshot(process->writer, &process->peak);
    else if (is_highest || shows_peak_with_cold(process, snapshot))
        replace_snapshot(process, &process->peak, reading, GH_MOMENT_PEAK);
}

static void add_periodic_if_due(struct gh_writer_process *process, const struct gh_reading *reading) {
    uint64_t age_ms = reading->time_ms - process->row.first_ms;
    if (age_ms / process->periodic_gap_ms <= process->periodic_age_ms / process->periodic_gap_ms)
        return;
    keep_snapshot(process, reading, GH_MOMENT_PERIODIC);
    process->periodic_age_ms = age_ms;
    process->periodic_count++;
}

void gh_writer_add_service_tick(struct gh_writer *writer, const struct gh_service_tick *tick) {
    gh_database_put(&writer->database, &gh_service_ticks_table, NULL, tick);
    if (++writer->service_tick_count > GH_MOST_SERVICE_TICKS)
        gh_thin_service(writer);
}

void gh_writer_add_reading(struct gh_writer_process *process, const struct gh_reading *reading) {
    const struct gh_snapshot *snapshot = reading->snapshot;
    /* Not when the file is made, since the program has yet to start then. */
    if (!process->writer->cascades)
        gh_schema_cascade(&process->writer->database);
    process->writer->cascades = true;
    update_process(process, snapshot, reading->time_ms);
    if (gh_is_measured(snapshot->rss.total_bytes))
        add_tick(process, snapshot, reading->time_ms);
    if (snapshot->crash != NULL)
        gh_database_put(&process->writer->database, &gh_crashes_table,
                        &(struct gh_row_key){.parent_id = process->row.id}, snapshot->crash);
    if (snapshot->depth == GH_DEPTH_DEEP) {
        if (gh_is_measured(snapshot->rss.parts[GH_PART_HEAP_LIVE]))
            process->last_deep = snapshot->rss;
        update_peak(process, reading);
        if (reading->kind == GH_MOMENT_LATEST)
            add_periodic_if_due(process, reading);
    }
    if (reading->kind == GH_MOMENT_LATEST) {
        replace_latest(process, *reading);
    } else if (reading->kind == GH_MOMENT_EXIT && snapshot->leaks == NULL) {
        /* `run` is about to end, and this writes only what has changed. */
        replace_snapshot(process, &process->latest, reading, GH_MOMENT_EXIT);
        gh_forget_snapshot(&process->latest);
    } else {
        drop_snapshot(process->writer, &process->latest);
        keep_snapshot(process, reading, reading->kind);
    }
    gh_thin_process(process);
}
