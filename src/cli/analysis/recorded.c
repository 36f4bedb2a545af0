/* Views of a recording. */
#include "cli/analysis/owners.h"
#include "cli/analysis/viewer.h"
#include "cli/probes/misses/misses.h"

static void *already_said(struct gh_view_error *error) {
    *error = (struct gh_view_error){0};
    return NULL;
}

static const char *problem_words(enum gh_inspect_error problem) {
    if (problem == GH_INSPECT_DEAD)
        return "it ended before it could be read";
    return problem == GH_INSPECT_OK ? NULL : gh_inspect_error_names[problem].meaning;
}

static struct gh_view_process process_of(const struct gh_recorded_process *recorded) {
    uint64_t status = recorded->ending == GH_ENDING_SIGNAL ? recorded->signal : recorded->exit_status;
    return (struct gh_view_process){.id = (int64_t)recorded->id,
                                    .pid = recorded->pid,
                                    .parent_pid = recorded->parent_pid,
                                    .name = recorded->name,
                                    .command = recorded->command,
                                    .is_root = recorded->is_root,
                                    .peak_bytes = recorded->peak_bytes,
                                    .high_water_bytes = recorded->high_water_bytes,
                                    .first_ms = recorded->first_ms,
                                    .last_ms = recorded->last_ms,
                                    .footprint = recorded->footprint,
                                    .had_socket = recorded->had_socket,
                                    .ending = recorded->ending,
                                    .status = gh_is_measured(status) ? (int)status : -1,
                                    .oom_killed = recorded->oom_killed,
                                    .unreadable = problem_words(recorded->problem)};
}

struct gh_viewer *gh_viewer_of_recording(struct gh_recording *recording, struct gh_view_error *error) {
    if (!recording)
        return already_said(error);
    struct gh_viewer *viewer = xcalloc(1, sizeof *viewer);
    viewer->recording = recording;
    viewer->path = xstrdup(gh_recording_path(recording));
    const struct gh_recorded_process *recorded;
    viewer->process_count = gh_recording_processes(viewer->recording, &recorded);
    viewer->processes = xcalloc(viewer->process_count, sizeof *viewer->processes);
    for (size_t i = 0; i < viewer->process_count; i++) {
        struct gh_crash crash;
        viewer->processes[i] = process_of(&recorded[i]);
        viewer->processes[i].has_crash = gh_recording_crash(viewer->recording, recorded[i].id, &crash);
        viewer->processes[i].is_scanned =
            gh_recording_last_loss(viewer->recording, recorded[i].id, &viewer->processes[i].lost_bytes);
    }
    if (gh_recording_is_damaged(recording)) {
        gh_viewer_close(viewer);
        return already_said(error);
    }
    gh_study_recording(recording);
    return viewer;
}

static void read_moments(struct gh_viewer *viewer, uint64_t process_id) {
    const struct gh_recorded_moment *recorded;
    size_t count = gh_recording_moments(viewer->recording, process_id, &recorded);
    struct gh_view_moment *moments = xcalloc(count, sizeof *moments);
    for (size_t i = 0; i < count; i++) {
        moments[i] = (struct gh_view_moment){.id = (int64_t)recorded[i].id,
                                             .time_ms = recorded[i].time_ms,
                                             .total_bytes = recorded[i].rss_bytes,
                                             .label = recorded[i].label,
                                             .is_deep = recorded[i].depth == GH_DEPTH_DEEP,
                                             .is_exit = recorded[i].kind == GH_MOMENT_EXIT,
                                             .is_scanned = recorded[i].is_scanned,
                                             .is_end = i + 1 == count};
    }
    if (count)
        moments[gh_peak_moment(recorded, count)].is_peak = true;
    viewer->timeline.moments = moments;
    viewer->timeline.moment_count = count;
}

void gh_recorded_select(struct gh_viewer *viewer, const struct gh_view_process *process) {
    struct gh_timeline *timeline = &viewer->timeline;
    gh_view_clear(&viewer->current);
    if (timeline->process == process)
        return;
    gh_timeline_clear(timeline);
    timeline->process = process;
    const struct gh_tick *ticks;
    size_t count = gh_recording_ticks(viewer->recording, (uint64_t)process->id, &ticks);
    for (size_t i = 0; i < count; i++)
        gh_timeline_add_tick(timeline, ticks[i]);
    read_moments(viewer, (uint64_t)process->id);
}

void gh_recorded_read_history(struct gh_viewer *viewer) {
    struct gh_timeline *timeline = &viewer->timeline;
    if (timeline->history_count || !timeline->moment_count)
        return;
    const struct gh_view_moment *moments = timeline->moments;
    uint64_t span_ms = moments[timeline->moment_count - 1].time_ms - moments[0].time_ms;
    uint64_t gap_ms = timeline->moment_count > GH_HISTORY_POINTS ? span_ms / (GH_HISTORY_POINTS - 3) + 1 : 0;
    uint64_t due_ms = moments[0].time_ms;
    for (size_t i = 0; i < timeline->moment_count; i++) {
        bool has_room = timeline->history_count < GH_HISTORY_POINTS - 1;
        if (!moments[i].is_end && ((moments[i].time_ms < due_ms && !moments[i].is_peak) || !has_room))
            continue;
        due_ms = moments[i].time_ms + gap_ms;
        struct gh_snapshot *snapshot = gh_recording_load(viewer->recording, (uint64_t)moments[i].id);
        if (!snapshot)
            return;
        gh_timeline_add_point(timeline, snapshot, moments[i].time_ms, i);
        gh_recording_free_snapshot(snapshot);
    }
}

static size_t read_stack(struct gh_viewer *viewer, const struct gh_snapshot *snapshot, uint32_t site_id,
                         const struct gh_frame *const **frames) {
    (void)snapshot;
    struct gh_timeline *timeline = &viewer->timeline;
    timeline->stacks =
        gh_grow(timeline->stacks, &timeline->stack_capacity, (size_t)site_id + 1, sizeof *timeline->stacks);
    struct gh_stack *stack = &timeline->stacks[site_id];
    if (stack->count == 0)
        stack->count =
            gh_recording_stack(viewer->recording, (uint64_t)timeline->process->id, site_id, &stack->frames);
    *frames = stack->frames;
    return stack->count;
}

static json_t *parse_json(const char *text) {
    return text ? json_loads(text, 0, NULL) : NULL;
}

static void read_access(struct gh_view *view, const struct gh_view_moment *moment) {
    struct gh_recorded_access access = gh_recording_access(view->viewer->recording, (uint64_t)moment->id);
    if (access.working_set) {
        json_decref(view->working_set);
        view->working_set = parse_json(access.working_set);
        if (!json_object_get(view->working_set, "miss_curve")) /* an older recording */
            gh_add_misses(view->working_set, &(struct gh_miss_curve){0}, NULL);
    }
    if (access.structs) {
        json_decref(view->structs);
        view->structs = parse_json(access.structs);
    }
}

static void read_crash(struct gh_owned_view *owned, struct gh_recording *recording, uint64_t process_id) {
    struct gh_crash crash = {0};
    struct gh_stack stacks[GH_CRASH_STACK_COUNT];
    if (!gh_recording_crash(recording, process_id, &crash))
        return;
    for (uint32_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
        stacks[i].count =
            gh_recording_stack(recording, process_id, GH_CRASH_FIRST_STACK + i, &stacks[i].frames);
    gh_view_add_crash(owned, &crash, stacks);
}

/* What is lost stays lost, so the last scan speaks for the whole run. */
static void add_last_scan(struct gh_owned_view *owned) {
    const struct gh_view *view = &owned->view;
    size_t after = view->moment_count;
    while (after > 0 && !view->moments[after - 1].is_scanned)
        after--;
    if (after == 0 || view->moment == &view->moments[after - 1])
        return;
    const struct gh_view *scanned = gh_view_open_moment(view, after - 1);
    if (scanned && scanned->scanned)
        gh_view_borrow_scan(owned, scanned);
    else
        gh_view_close_moment(scanned);
}

static bool load(struct gh_owned_view *owned, struct gh_viewer *viewer, size_t moment_index) {
    const struct gh_view_moment *moment = &viewer->timeline.moments[moment_index];
    owned->loaded = gh_recording_load(viewer->recording, (uint64_t)moment->id);
    if (!owned->loaded)
        return false;
    /* The peak speaks for the whole run, and the kernel may have seen more than any reading did. */
    if (moment->is_peak && gh_is_measured(viewer->timeline.process->high_water_bytes))
        owned->loaded->rss.high_water_bytes = viewer->timeline.process->high_water_bytes;
    gh_view_fill(owned, viewer, owned->loaded, read_stack);
    owned->view.moment = moment;
    read_access(&owned->view, moment);
    if (viewer->timeline.process->has_crash)
        read_crash(owned, viewer->recording, (uint64_t)viewer->timeline.process->id);
    return !gh_recording_is_damaged(viewer->recording);
}

const struct gh_view *gh_viewer_load(struct gh_viewer *viewer, const struct gh_view_process *process,
                                     size_t moment_index, struct gh_view_error *error) {
    if (viewer->live)
        return gh_viewer_refresh(viewer, true, error);
    gh_recorded_select(viewer, process);
    const struct gh_timeline *timeline = &viewer->timeline;
    if (gh_recording_is_damaged(viewer->recording))
        return already_said(error);
    bool speaks_for_run = moment_index == GH_VIEW_PEAK;
    for (size_t i = 0; i < timeline->moment_count && moment_index == GH_VIEW_PEAK; i++)
        if (timeline->moments[i].is_peak)
            moment_index = i;
    if (moment_index >= timeline->moment_count)
        return gh_view_refuse(error, "%s has no snapshot of %s (pid %d): %s", viewer->path, process->name,
                              process->pid,
                              process->unreadable ? process->unreadable : problem_words(GH_INSPECT_DEAD));
    if (!load(&viewer->current, viewer, moment_index))
        return already_said(error);
    viewer->current.view.speaks_for_run = speaks_for_run;
    if (speaks_for_run)
        add_last_scan(&viewer->current);
    return &viewer->current.view;
}

const struct gh_view *gh_recorded_load_default(struct gh_viewer *viewer,
                                               const struct gh_view_process *process,
                                               struct gh_view_error *error) {
    const struct gh_view *view = gh_viewer_load(viewer, process, GH_VIEW_PEAK, error);
    if (view)
        read_access(&viewer->current.view, &view->moments[view->moment_count - 1]);
    return view;
}

const struct gh_view *gh_viewer_load_last_scan(struct gh_viewer *viewer, struct gh_view_error *error) {
    struct gh_view *view = &viewer->current.view;
    if (!gh_viewer_load(viewer, view->process, (size_t)(view->scanned->moment - view->moments), error))
        return NULL;
    view->speaks_for_run = true;
    read_access(view, &view->moments[view->moment_count - 1]);
    return view;
}

const struct gh_view *gh_view_open_moment(const struct gh_view *view, size_t moment_index) {
    struct gh_owned_view *owned = xcalloc(1, sizeof *owned);
    if (moment_index < view->moment_count && load(owned, view->viewer, moment_index))
        return &owned->view;
    gh_view_close_moment(&owned->view);
    return NULL;
}

void gh_view_close_moment(const struct gh_view *view) {
    struct gh_owned_view *owned = (struct gh_owned_view *)view;
    if (owned)
        gh_view_clear(owned);
    free(owned);
}
