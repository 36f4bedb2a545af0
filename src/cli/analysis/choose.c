/* Finds the process and the moment that --pid and --at name. */
#include "base/parse.h"
#include "cli/analysis/viewer.h"
#include "inspect/inspect.h"

#include <ctype.h>

enum { MAX_LISTED = 8 };

/* Such as the launcher of a daemon, which may well be as large as what it leaves behind. */
static bool is_fleeting(const struct gh_view_process *process) {
    enum { BRIEF_MS = 1000 };
    return !gh_is_measured(process->peak_bytes) ||
           (process->peak_bytes < GH_SMALL_PROCESS_BYTES && process->last_ms - process->first_ms < BRIEF_MS &&
            process->ending != GH_ENDING_RUNNING);
}

static bool is_higher(const struct gh_view_process *process, const struct gh_view_process *best) {
    if (best && is_fleeting(process) != is_fleeting(best))
        return is_fleeting(best);
    return !best || gh_or_zero(process->peak_bytes) >= gh_or_zero(best->peak_bytes);
}

static void *refuse_pid(const struct gh_viewer *viewer, pid_t pid, struct gh_view_error *error) {
    if (viewer->live)
        return gh_view_refuse(
            error, "--pid chooses a process of a recording; to see process %d, name it alone", pid);
    if (viewer->process_count == 0)
        return gh_view_refuse(error, "%s holds no process: the recorder had not read one yet", viewer->path);
    char *list = xstrdup("");
    for (size_t i = 0; i < GH_MIN(viewer->process_count, (size_t)MAX_LISTED); i++) {
        char *longer = xasprintf("%s%s%d (%s)", list, i ? ", " : "", viewer->processes[i].pid,
                                 viewer->processes[i].name);
        free(list);
        list = longer;
    }
    gh_view_refuse(error, "%s has no process %d; choose one of %s%s", viewer->path, pid, list,
                   viewer->process_count > MAX_LISTED ? ", ... (--json lists them all)" : "");
    free(list);
    return NULL;
}

const struct gh_view_process *gh_viewer_find_process(const struct gh_viewer *viewer, pid_t pid,
                                                     struct gh_view_error *error) {
    const struct gh_view_process *processes = viewer->processes;
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < viewer->process_count; i++) {
        /* Of the programs that it ran, that one matters most. */
        if (processes[i].pid == pid && processes[i].has_crash)
            return &processes[i];
        if ((pid == 0 || processes[i].pid == pid) &&
            (best == SIZE_MAX || is_higher(&processes[i], &processes[best])))
            best = i;
    }
    return best != SIZE_MAX ? &processes[best] : refuse_pid(viewer, pid, error);
}

static const char *trim(const char *text, size_t *length) {
    while (isspace((unsigned char)*text))
        text++;
    *length = strlen(text);
    while (*length && isspace((unsigned char)text[*length - 1]))
        --*length;
    return text;
}

static int compare_loosely(const char *a, const char *b) {
    size_t a_length, b_length;
    a = trim(a, &a_length);
    b = trim(b, &b_length);
    return a_length == b_length ? strncasecmp(a, b, a_length) : 1;
}

struct place {
    const struct gh_view_process *process;
    size_t moment_index;
};

/* The last mark with that label, in the highest process that has one. */
static struct place find_mark(struct gh_viewer *viewer, pid_t pid, const char *label,
                              int (*compare)(const char *, const char *)) {
    struct place place = {0};
    for (size_t i = 0; i < viewer->process_count; i++) {
        const struct gh_view_process *process = &viewer->processes[i];
        if ((pid != 0 && process->pid != pid) || !is_higher(process, place.process))
            continue;
        const struct gh_recorded_moment *moments;
        size_t count = gh_recording_moments(viewer->recording, (uint64_t)process->id, &moments);
        for (size_t at = 0; at < count; at++)
            if (moments[at].label && compare(moments[at].label, label) == 0)
                place = (struct place){process, at};
    }
    return place;
}

static void *refuse_moment(const struct gh_viewer *viewer, const char *when, struct gh_view_error *error) {
    const struct gh_timeline *timeline = &viewer->timeline;
    const char *labels[MAX_LISTED];
    size_t count = 0;
    char *list = xstrdup("");
    for (size_t i = 0; i < timeline->moment_count && count < MAX_LISTED; i++) {
        const char *label = timeline->moments[i].label;
        for (size_t j = 0; label && j < count; j++)
            label = strcmp(labels[j], label) == 0 ? NULL : label;
        if (label) {
            list = reconcat(list, list, count ? ", '" : "or a mark: '", label, "'", NULL);
            labels[count++] = label;
        }
    }
    gh_view_refuse(error, "%s has no moment '%.100s'; choose peak, end, a time such as 30s, %s", viewer->path,
                   when, count ? list : "or call glassheap_mark(label) in the program to name one");
    free(list);
    return NULL;
}

/* An entry ends at its last reading when the process calls exec, and lasts until the next one begins. */
static bool runs_within(const struct gh_viewer *viewer, const struct gh_view_process *process,
                        uint64_t from_ms, uint64_t to_ms) {
    uint64_t last_ms = process->ending == GH_ENDING_RUNNING ? UINT64_MAX : process->last_ms;
    for (const struct gh_view_process *next = process + 1;
         process->ending == GH_ENDING_EXEC && next < viewer->processes + viewer->process_count; next++)
        if (next->pid == process->pid) {
            last_ms = next->first_ms;
            break;
        }
    return gh_is_measured(process->peak_bytes) && process->first_ms <= to_ms && last_ms >= from_ms;
}

/* Of those that ran in that time, the one with the weightiest finding, or else the highest; or NULL. */
static const struct gh_view_process *foremost_within(const struct gh_viewer *viewer, uint64_t from_ms,
                                                     uint64_t to_ms) {
    const struct gh_view_process *best = NULL;
    size_t best_rank = viewer->finding_count;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        size_t rank = 0;
        while (rank < viewer->finding_count && viewer->findings[rank].process_id != process->id)
            rank++;
        if ((rank < best_rank || (rank == best_rank && is_higher(process, best))) &&
            runs_within(viewer, process, from_ms, to_ms)) {
            best = process;
            best_rank = rank;
        }
    }
    return best;
}

/* A service takes a moment to wind down, and the last to go is mostly a script that holds nothing. */
static const struct gh_view_process *foremost_at_end(const struct gh_viewer *viewer) {
    enum { WINDING_DOWN_MS = 1000 };
    uint64_t end_ms = 0;
    for (size_t i = 0; i < viewer->process_count; i++)
        if (gh_is_measured(viewer->processes[i].peak_bytes))
            end_ms = GH_MAX(end_ms, viewer->processes[i].last_ms);
    return foremost_within(viewer, gh_minus_or_zero(end_ms, WINDING_DOWN_MS), end_ms);
}

/* Of the programs that one process ran, the one of that time, or else the first. */
static const struct gh_view_process *program_at(const struct gh_viewer *viewer,
                                                const struct gh_view_process *any, uint64_t time_ms) {
    const struct gh_view_process *found = NULL;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++)
        if (process->pid == any->pid && gh_is_measured(process->peak_bytes) &&
            (!found || process->first_ms <= time_ms))
            found = process;
    return found ? found : any;
}

/* Without a pid, the time is the service's, and the process is one that ran then. UINT64_MAX is the end. */
static const struct gh_view *load_at_time(struct gh_viewer *viewer, const struct gh_view_process *process,
                                          bool is_of_service, uint64_t time_ms, struct gh_view_error *error) {
    bool is_within = time_ms < gh_recording_info(viewer->recording)->duration_ms;
    const struct gh_view_process *then = NULL;
    if (is_of_service)
        then = is_within ? foremost_within(viewer, time_ms, time_ms) : foremost_at_end(viewer);
    process = then ? then : program_at(viewer, process, time_ms);
    gh_recorded_select(viewer, process);
    const struct gh_view *view =
        gh_viewer_load(viewer, process, gh_nearest_moment(&viewer->timeline, time_ms), error);
    if (view && then && is_within)
        viewer->current.view.asked_ms = time_ms;
    return view;
}

const struct gh_view *gh_viewer_load_at(struct gh_viewer *viewer, pid_t pid, const char *when,
                                        struct gh_view_error *error) {
    const struct gh_view_process *process = gh_viewer_find_process(viewer, pid, error);
    if (!process)
        return NULL;
    bool is_of_service = pid == 0 && viewer->process_count > 1;
    if (is_of_service) {
        gh_viewer_find_all(viewer);
        for (size_t i = 0; i < viewer->process_count && viewer->finding_count > 0; i++)
            if (viewer->processes[i].id == viewer->findings[0].process_id)
                process = &viewer->processes[i];
    }
    if (viewer->live && when && gh_collector_source(gh_viewer_collector(viewer))->is_core)
        return gh_view_refuse(error, "a core shows only the moment at which it was made, not '%.100s'", when);
    if (viewer->live && when)
        return gh_view_refuse(error,
                              "a running process shows only the present, not '%.100s'; to choose a moment, "
                              "make a recording with `glassheap record %d`",
                              when, process->pid);
    if (!when && viewer->recording)
        return gh_recorded_load_default(viewer, process, error);
    if (!when || compare_loosely(when, "peak") == 0)
        return gh_viewer_load(viewer, process, GH_VIEW_PEAK, error);

    gh_recorded_select(viewer, process);
    if (compare_loosely(when, "end") == 0)
        return load_at_time(viewer, process, is_of_service, UINT64_MAX, error);
    struct place mark = find_mark(viewer, pid, when, strcmp);
    if (!mark.process)
        mark = find_mark(viewer, pid, when, compare_loosely);
    if (mark.process)
        return gh_viewer_load(viewer, mark.process, mark.moment_index, error);
    uint64_t time_ms;
    if (gh_parse_duration(when, strlen(when), 0, &time_ms) == NULL)
        return load_at_time(viewer, process, is_of_service, time_ms, error);
    return refuse_moment(viewer, when, error);
}
