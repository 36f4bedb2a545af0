/* What the writer keeps of each reading. */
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
        if (class_was_used(class) || stored->has_class[i]) {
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
           a->pinned_bytes == b->pinned_bytes && a->cold_bytes == b->cold_bytes;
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

static void drop_snapshot(struct gh_writer *writer, struct gh_stored_snapshot *stored) {
    if (stored->id != 0)
        gh_database_execute(&writer->database, "DELETE FROM snapshots WHERE id = %" PRIu64, stored->id);
    free(stored->sites);
    *stored = (struct gh_stored_snapshot){0};
}

static void store_snapshot(struct gh_writer *writer, struct gh_stored_snapshot *stored,
                           struct gh_recorded_moment moment, const struct gh_snapshot *snapshot) {
    if (stored->id == 0)
        stored->id = ++writer->last_snapshot_id;
    moment.id = stored->id;
    gh_database_put(&writer->database, &gh_snapshots_table, &moment, snapshot);
    store_heap(&writer->database, stored, &snapshot->heap);
    store_sites(&writer->database, stored, &snapshot->profile);
}

static void keep_snapshot(struct gh_writer *writer, struct gh_recorded_moment moment,
                          const struct gh_snapshot *snapshot) {
    store_snapshot(writer, &(struct gh_stored_snapshot){0}, moment, snapshot);
}

static void replace_snapshot(struct gh_writer *writer, struct gh_stored_snapshot *stored,
                             struct gh_recorded_moment moment, const struct gh_snapshot *snapshot) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    if (profile->site_count < stored->site_count)
        drop_snapshot(writer, stored);
    store_snapshot(writer, stored, moment, snapshot);
    stored->sites =
        gh_grow(stored->sites, &stored->site_capacity, profile->site_count, sizeof *stored->sites);
    stored->site_count = profile->site_count;
    if (profile->site_count != 0)
        memcpy(stored->sites, profile->sites, profile->site_count * sizeof *stored->sites);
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

static void replace_latest(struct gh_writer_process *process, struct gh_recorded_moment moment,
                           const struct gh_snapshot *snapshot) {
    struct gh_snapshot carried = *snapshot;
    if (snapshot->depth != GH_DEPTH_DEEP && gh_is_measured(snapshot->rss.heap_bytes) &&
        process->last_deep.total_bytes != 0)
        carry_heap_parts(&carried.rss, &process->last_deep);
    replace_snapshot(process->writer, &process->latest, moment, &carried);
}

static void add_tick(struct gh_writer_process *process, const struct gh_snapshot *snapshot,
                     uint64_t time_ms) {
    struct gh_recorded_tick tick = {.time_ms = time_ms,
                                    .rss = snapshot->rss,
                                    .swap_bytes = snapshot->swap_bytes,
                                    .pss_bytes = snapshot->pss_bytes,
                                    .cgroup_bytes = snapshot->cgroup.current_bytes,
                                    .threads_live = snapshot->threads_live,
                                    .threads_seen = snapshot->threads_seen};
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
    row->high_water_bytes = snapshot->rss.high_water_bytes;
    row->last_ms = time_ms;
    gh_writer_set_problem(process, snapshot->books);
}

static void add_deep_reading(struct gh_writer_process *process, struct gh_recorded_moment moment,
                             const struct gh_snapshot *snapshot) {
    if (gh_is_measured(snapshot->rss.parts[GH_PART_HEAP_LIVE]))
        process->last_deep = snapshot->rss;
    bool is_kept = moment.kind != GH_MOMENT_LATEST;
    if (moment.rss_bytes > process->deep_peak_bytes) {
        process->deep_peak_bytes = moment.rss_bytes;
        moment.kind = GH_MOMENT_PEAK;
        if (is_kept)
            drop_snapshot(process->writer, &process->peak);
        else
            replace_snapshot(process->writer, &process->peak, moment, snapshot);
    }
    uint64_t age_ms = moment.time_ms - process->row.first_ms;
    if (!is_kept && age_ms / process->periodic_gap_ms > process->periodic_age_ms / process->periodic_gap_ms) {
        moment.kind = GH_MOMENT_PERIODIC;
        keep_snapshot(process->writer, moment, snapshot);
        process->periodic_age_ms = age_ms;
        process->periodic_count++;
    }
}

void gh_writer_add_reading(struct gh_writer_process *process, const struct gh_snapshot *snapshot,
                           uint64_t time_ms, enum gh_moment_kind kind, const char *label) {
    struct gh_recorded_moment moment = {.process_id = process->row.id,
                                        .time_ms = time_ms,
                                        .kind = kind,
                                        .label = label,
                                        .rss_bytes = snapshot->rss.total_bytes,
                                        .depth = snapshot->depth};
    update_process(process, snapshot, time_ms);
    add_tick(process, snapshot, time_ms);
    if (snapshot->depth == GH_DEPTH_DEEP)
        add_deep_reading(process, moment, snapshot);
    if (kind == GH_MOMENT_LATEST) {
        replace_latest(process, moment, snapshot);
    } else {
        drop_snapshot(process->writer, &process->latest);
        keep_snapshot(process->writer, moment, snapshot);
    }
    gh_thin_process(process);
}
