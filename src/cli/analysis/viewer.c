/* What a recording and a live process have in common. */
#include "cli/analysis/viewer.h"

#include "cli/analysis/fleet.h"
#include "cli/analysis/owners.h"
#include "cli/probes/core/core.h"

#include <errno.h>
#include <unistd.h>

void *gh_view_refuse(struct gh_view_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->cause = GH_INSPECT_OK;
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return NULL;
}

int gh_view_fail(const struct gh_view_error *error) {
    return error->text[0] ? gh_fail("%s", error->text) : GH_EXIT_FAILURE;
}

struct gh_viewer *gh_viewer_open(const struct gh_subject *subject, bool show_progress,
                                 struct gh_view_error *error) {
    for (size_t i = 0; i < gh_binary_places.count; i++)
        if (access(gh_binary_places.items[i], R_OK) != 0)
            return gh_view_refuse(error, "--binaries %s: %s", gh_binary_places.items[i], strerror(errno));
    if (subject->path && !gh_is_core_file(subject->path))
        return gh_viewer_of_recording(gh_recording_open(subject->path), error);
    struct gh_viewer *viewer = xcalloc(1, sizeof *viewer);
    if (subject->path ? gh_live_open_core(viewer, subject->path, show_progress, error)
                      : gh_live_open(viewer, subject->pid, NULL, show_progress, error))
        return viewer;
    gh_viewer_close(viewer);
    return NULL;
}

struct gh_viewer *gh_viewer_open_live(pid_t pid, struct gh_symbols *symbols, struct gh_view_error *error) {
    struct gh_viewer *viewer = xcalloc(1, sizeof *viewer);
    if (gh_live_open(viewer, pid, symbols, false, error))
        return viewer;
    gh_viewer_close(viewer);
    return NULL;
}

struct gh_viewer *gh_viewer_borrow(const struct gh_viewer *viewer) {
    struct gh_viewer *copy = xmalloc(sizeof *copy);
    *copy = (struct gh_viewer){.path = viewer->path,
                               .recording = viewer->recording,
                               .processes = viewer->processes,
                               .process_count = viewer->process_count,
                               .is_borrowed = true};
    return copy;
}

void gh_viewer_close(struct gh_viewer *viewer) {
    if (!viewer)
        return;
    gh_view_clear(&viewer->current);
    gh_timeline_clear(&viewer->timeline);
    gh_findings_free(viewer->findings, viewer->finding_count);
    free(viewer->set_aside.note);
    if (viewer->is_borrowed) {
        free(viewer);
        return;
    }
    if (viewer->tree)
        gh_fleet_close(viewer->tree);
    free(viewer->tree);
    if (viewer->live)
        gh_live_close(viewer->live);
    if (viewer->recording)
        gh_recording_close(viewer->recording);
    free(viewer->processes);
    free(viewer->path);
    free(viewer);
}

const char *gh_viewer_path(const struct gh_viewer *viewer) {
    return viewer->path;
}

const struct gh_view_process *gh_viewer_processes(const struct gh_viewer *viewer, size_t *count) {
    *count = viewer->process_count;
    return viewer->processes;
}

/* ---- Views ---- */

int gh_most_resident_first(const void *left, const void *right) {
    const struct gh_site *a = &((const struct gh_view_site *)left)->totals;
    const struct gh_site *b = &((const struct gh_view_site *)right)->totals;
    if (gh_site_held_bytes(a) != gh_site_held_bytes(b))
        return gh_site_held_bytes(a) > gh_site_held_bytes(b) ? -1 : 1;
    if (a->live_bytes != b->live_bytes)
        return a->live_bytes > b->live_bytes ? -1 : 1;
    if (a->allocated_bytes != b->allocated_bytes)
        return a->allocated_bytes > b->allocated_bytes ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Memory that is shared and has no file goes by this name. */
static bool is_a_files(const struct gh_mapping_row *row) {
    return row->name[0] != '[' && strcmp(row->name, "/dev/zero") != 0;
}

static const char *file_of(const struct gh_site *site, const struct gh_mapping_row *rows, size_t count) {
    for (size_t i = 0; rows && i < count && site->is_mapping; i++)
        if (rows[i].site_id == site->id && is_a_files(&rows[i]))
            return rows[i].name;
    return NULL;
}

/* By site id, to free. A guarded block has a site, which need not have a sample. */
static bool *find_damaged_sites(const struct gh_snapshot *snapshot) {
    bool *is_damaged = xcalloc(snapshot->profile.site_count + 1, sizeof *is_damaged);
    for (size_t i = 0; snapshot->damage && i < snapshot->damage->count; i++)
        if (snapshot->damage->blocks[i].site_id < snapshot->profile.site_count)
            is_damaged[snapshot->damage->blocks[i].site_id] = true;
    return is_damaged;
}

void gh_view_fill(struct gh_owned_view *owned, struct gh_viewer *viewer, const struct gh_snapshot *snapshot,
                  gh_stack_reader *read_stack) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    struct gh_view_site *sites = xcalloc(profile->site_count, sizeof *sites);
    bool *is_damaged = find_damaged_sites(snapshot);
    size_t count = 0, row_bytes = snapshot->mapping_row_count * sizeof *owned->rows;
    owned->rows = row_bytes ? xmemdup(snapshot->mapping_rows, row_bytes, row_bytes) : NULL;
    for (size_t id = 0; id < profile->site_count; id++) {
        if (profile->sites[id].allocated_samples == 0 && !is_damaged[id])
            continue;
        struct gh_view_site *site = &sites[count++];
        site->totals = profile->sites[id];
        site->totals.id = (uint32_t)id;
        site->file = file_of(&site->totals, owned->rows, snapshot->mapping_row_count);
        site->frame_count = read_stack(viewer, snapshot, site->totals.id, &site->frames);
    }
    free(is_damaged);
    gh_name_sites(viewer, sites, count);
    qsort(sites, count, sizeof *sites, gh_most_resident_first);

    const struct gh_timeline *timeline = &viewer->timeline;
    owned->sites = sites;
    owned->view = (struct gh_view){.viewer = viewer,
                                   .snapshot = snapshot,
                                   .process = timeline->process,
                                   .sites = sites,
                                   .site_count = count,
                                   .ticks = timeline->ticks,
                                   .tick_count = timeline->tick_count,
                                   .moments = timeline->moments,
                                   .moment_count = timeline->moment_count};
    gh_view_add_scan(owned);
}

void gh_view_add_crash(struct gh_owned_view *owned, const struct gh_crash *crash,
                       const struct gh_stack stacks[GH_CRASH_STACK_COUNT]) {
    owned->view.crash = owned->crash = xcalloc(1, sizeof *owned->crash);
    owned->crash->facts = *crash;
    for (size_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
        owned->crash->stacks[i] = (struct gh_view_site){
            .frames = stacks[i].frames,
            .frame_count = stacks[i].count,
            .own_frame = stacks[i].count ? gh_find_own_frame(stacks[i].frames, stacks[i].count) : 0};
    /* A faulty access is the program's innermost line, even if that is in a helper. */
    struct gh_view_site *access = &owned->crash->stacks[GH_CRASH_ACCESS];
    for (size_t i = 0; i < access->own_frame; i++)
        if (!gh_is_library(access->frames[i]))
            access->own_frame = i;
}

void gh_view_clear(struct gh_owned_view *owned) {
    free(owned->sites);
    free(owned->rows);
    free((void *)owned->by_id);
    for (size_t i = 0; i < owned->path_count; i++)
        free(owned->paths[i]);
    free((void *)owned->paths);
    free(owned->crash);
    gh_view_close_moment(owned->borrowed_scan);
    json_decref(owned->view.working_set);
    json_decref(owned->view.structs);
    if (owned->loaded)
        gh_recording_free_snapshot(owned->loaded);
    *owned = (struct gh_owned_view){0};
}

bool gh_view_has_sites(const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    return snapshot->books == GH_INSPECT_OK && snapshot->profile.sample_bytes != 0 &&
           gh_is_measured(snapshot->sites_age_ms);
}

/* ---- Timelines ---- */

void gh_timeline_add_tick(struct gh_timeline *timeline, struct gh_tick tick) {
    *GH_APPEND(timeline->ticks, timeline->tick_count, timeline->tick_capacity) = tick;
}

size_t gh_nearest_moment(const struct gh_timeline *timeline, uint64_t time_ms) {
    const struct gh_view_moment *moments = timeline->moments;
    size_t at = 0;
    while (at + 1 < timeline->moment_count && time_ms > (moments[at].time_ms + moments[at + 1].time_ms) / 2)
        at++;
    return at;
}

void gh_timeline_forget_trends(struct gh_timeline *timeline) {
    for (size_t i = 0; i < timeline->trend_count; i++) {
        gh_finding_clear(&timeline->trends[i].finding);
        free(timeline->trends[i].subject);
    }
    timeline->trend_count = 0;
    free(timeline->set_aside.note);
    timeline->set_aside = (struct gh_set_aside){0};
    timeline->has_trends = false;
}

void gh_timeline_add_point(struct gh_timeline *timeline, const struct gh_snapshot *snapshot, uint64_t time_ms,
                           size_t moment_index) {
    /* The parts of a process mean something else once its books can be read. */
    if (snapshot->books != GH_INSPECT_OK && snapshot->books != GH_INSPECT_NO_LIBRARY)
        return;
    gh_timeline_forget_trends(timeline);
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    /* A tick carries older figures, which belong to the time at which they were read. */
    uint64_t age_ms = gh_or_zero(snapshot->sites_age_ms);
    time_ms = gh_minus_or_zero(time_ms, age_ms);
    if (timeline->history_count)
        time_ms = GH_MAX(time_ms, timeline->history[timeline->history_count - 1].time_ms);
    struct gh_history_point *point = &timeline->history[timeline->history_count++];
    *point = (struct gh_history_point){.time_ms = time_ms,
                                       .uptime_ms = gh_minus_or_zero(snapshot->uptime_ms, age_ms),
                                       .moment_index = moment_index,
                                       .rss_bytes = snapshot->rss.total_bytes,
                                       .heap_bytes = gh_or_zero(snapshot->rss.heap_bytes),
                                       .backed_mapped_bytes = snapshot->backed_mapped_bytes,
                                       .busy_ms = snapshot->busy_ms,
                                       .heap_threads = gh_or_zero(snapshot->heap.threads_live),
                                       .is_unsteady = snapshot->is_unsteady,
                                       .site_count = profile->site_count,
                                       .live_bytes = xcalloc(profile->site_count, 2 * sizeof(uint64_t))};
    point->resident_bytes = point->live_bytes + profile->site_count;
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        point->parts[part] = gh_or_zero(snapshot->rss.parts[part]);
    point->parts[GH_PART_HEAP_LIVE] = gh_or_zero(snapshot->heap.live_bytes);
    /* What could not be read consistently has not fallen to nothing. */
    if (point->is_unsteady && timeline->history_count > 1)
        memcpy(point->parts, point[-1].parts, sizeof point->parts);
    for (size_t id = 0; id < profile->site_count; id++) {
        point->live_bytes[id] = profile->sites[id].live_bytes;
        point->resident_bytes[id] = gh_site_held_bytes(&profile->sites[id]);
        point->allocated_bytes += profile->sites[id].is_mapping ? 0 : profile->sites[id].allocated_bytes;
        point->cold_bytes += gh_or_zero(profile->sites[id].cold_bytes);
    }
}

void gh_timeline_clear(struct gh_timeline *timeline) {
    for (size_t i = 0; i < timeline->history_count; i++)
        free(timeline->history[i].live_bytes);
    gh_timeline_forget_trends(timeline);
    free(timeline->trends);
    free(timeline->stacks);
    free(timeline->at_fork);
    free(timeline->ticks);
    free(timeline->moments);
    *timeline = (struct gh_timeline){0};
}
