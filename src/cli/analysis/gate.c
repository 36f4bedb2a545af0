#include "cli/analysis/gate.h"

#include "cli/analysis/viewer.h"

#include <signal.h>

/* Whether a small and brief process is seen at all is chance. */
static bool counts(const struct gh_view_process *process) {
    enum { BRIEF_MS = 1000 };
    return process->is_root || gh_or_zero(process->high_water_bytes) >= GH_SMALL_PROCESS_BYTES ||
           process->last_ms - process->first_ms >= BRIEF_MS;
}

/* What its pid had in the programs that it ran before. */
static uint64_t earlier_peak(const struct gh_viewer *viewer, const struct gh_view_process *process) {
    uint64_t bytes = 0;
    for (const struct gh_view_process *earlier = process; earlier-- > viewer->processes;) {
        if (earlier->pid != process->pid)
            continue;
        if (earlier->ending != GH_ENDING_EXEC)
            break;
        bytes = GH_MAX(bytes, counts(earlier) ? gh_or_zero(earlier->footprint.own_bytes) : 0);
    }
    return bytes;
}

static uint64_t added_bytes(const struct gh_viewer *viewer, const struct gh_view_process *process) {
    return gh_minus_or_zero(gh_or_zero(process->footprint.own_bytes), earlier_peak(viewer, process));
}

/* A server replaces its workers as the traffic has it, so their number over a run says nothing. */
static bool takes_turns(const struct gh_view_process *process) {
    return process->had_socket && !process->is_root && process->ending != GH_ENDING_EXEC;
}

/* Of the workers that take turns, those that ran when `newest` began. One that was about to go is the one
 * that it replaced. */
static uint64_t peaks_beside(const struct gh_viewer *viewer, const struct gh_view_process *newest,
                             const uint64_t *bytes) {
    enum { HANDOVER_MS = 1000 };
    uint64_t sum = 0;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        uint64_t middle_ms = (process->first_ms + process->last_ms) / 2;
        uint64_t until_ms = GH_MAX(middle_ms, gh_minus_or_zero(process->last_ms, HANDOVER_MS));
        if (takes_turns(process) && process->first_ms <= newest->first_ms && until_ms >= newest->first_ms)
            sum += bytes[process - viewer->processes];
    }
    return sum;
}

/* A process counts as the largest of the programs that it ran. */
static uint64_t sum_of_peaks(const struct gh_viewer *viewer) {
    const struct gh_view_process *processes = viewer->processes;
    for (size_t i = 0; i < viewer->process_count; i++)
        if (counts(&processes[i]) && !gh_is_measured(processes[i].footprint.own_bytes) &&
            gh_is_measured(processes[i].peak_bytes))
            return GH_UNMEASURED;
    uint64_t *bytes = xcalloc(viewer->process_count, sizeof *bytes);
    uint64_t own_bytes = 0, backed_bytes = 0, in_turns_bytes = 0;
    for (size_t i = 0; i < viewer->process_count; i++) {
        if (!counts(&processes[i]))
            continue;
        bytes[i] = added_bytes(viewer, &processes[i]);
        own_bytes += takes_turns(&processes[i]) ? 0 : bytes[i];
        backed_bytes = GH_MAX(backed_bytes, gh_or_zero(processes[i].footprint.backed_bytes));
    }
    for (size_t i = 0; i < viewer->process_count; i++)
        if (takes_turns(&processes[i]))
            in_turns_bytes = GH_MAX(in_turns_bytes, peaks_beside(viewer, &processes[i], bytes));
    free(bytes);
    return own_bytes + in_turns_bytes + backed_bytes;
}

/* Blocks that are never touched, or were swapped out, do not show in RSS. The one reading that is taken at
 * the same point of every run is that at exit. A forked worker's would count its parent's blocks again. */
static uint64_t live_at_exit(const struct gh_viewer *viewer, const struct gh_view_process *only) {
    uint64_t bytes = GH_UNMEASURED;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        if (process->ending != GH_ENDING_EXIT || (only ? process != only : !counts(process)))
            continue;
        const struct gh_recorded_moment *moments;
        size_t count = gh_recording_moments(viewer->recording, (uint64_t)process->id, &moments);
        struct gh_snapshot *snapshot = count && moments[count - 1].kind == GH_MOMENT_EXIT
                                           ? gh_recording_load(viewer->recording, moments[count - 1].id)
                                           : NULL;
        if (snapshot && gh_is_measured(snapshot->heap.live_bytes) &&
            (only || process->is_root || !snapshot->is_forked))
            bytes = gh_or_zero(bytes) + snapshot->heap.live_bytes;
        gh_recording_free_snapshot(snapshot);
    }
    return bytes;
}

const struct gh_view_process *gh_worst_loser(const struct gh_viewer *viewer) {
    const struct gh_view_process *worst = NULL;
    for (size_t i = 0; i < viewer->process_count; i++) {
        const struct gh_view_process *process = &viewer->processes[i];
        if (gh_is_measured(process->lost_bytes) && (!worst || process->lost_bytes > worst->lost_bytes))
            worst = process;
    }
    return worst;
}

void gh_read_gauges(const struct gh_service *service, bool whole_tree, bool whole_run,
                    struct gh_gauge gauges[GH_GAUGE_COUNT]) {
    const struct gh_view *view = service->view;
    struct gh_gauge *resident = &gauges[GH_GAUGE_RESIDENT], *live = &gauges[GH_GAUGE_LIVE];
    if (whole_run && whole_tree)
        *resident = (struct gh_gauge){"the sum of the processes' own peaks", sum_of_peaks(view->viewer)};
    else if (whole_run)
        *resident = (struct gh_gauge){
            "peak RSS", GH_MAX(gh_or_zero(view->process->high_water_bytes), view->snapshot->rss.total_bytes)};
    else if (whole_tree)
        *resident = (struct gh_gauge){"the service's memory", service->sum.pss_bytes};
    else
        *resident = (struct gh_gauge){"RSS", view->snapshot->rss.total_bytes};
    *live = (struct gh_gauge){"the live heap", view->snapshot->heap.live_bytes};
    if (whole_run)
        live->bytes = live_at_exit(view->viewer, whole_tree ? NULL : view->process);
    else if (whole_tree)
        live->bytes = GH_UNMEASURED;
    const struct gh_view_process *worst = whole_run && whole_tree ? gh_worst_loser(view->viewer) : NULL;
    gauges[GH_GAUGE_LOST] =
        (struct gh_gauge){"lost memory", worst ? worst->lost_bytes : gh_view_lost_bytes(view)};
}

/* The ways in which a test stops a server, also as a shell or a JVM passes them on. */
static bool is_request_to_stop(int signal) {
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

char *gh_why_run_is_unsound(const struct gh_service *service, bool whole_tree) {
    const struct gh_viewer *viewer = service->view->viewer;
    if (!service->finished)
        return xstrdup("its recorder was killed or is still running");
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        if (process->oom_killed)
            return xasprintf("the kernel killed %s (pid %d) for lack of memory", process->name, process->pid);
        if (process->has_crash)
            return xasprintf("%s (pid %d) was caught in a misuse of memory", process->name, process->pid);
        /* A parent ends its workers with any signal that it likes. */
        if (process->ending == GH_ENDING_SIGNAL &&
            (process->is_root ? !is_request_to_stop(process->status) : gh_is_crash(process->status)))
            return xasprintf("%s (pid %d) was ended by signal %d (%s)", process->name, process->pid,
                             process->status, strsignal(process->status));
        if (process->is_root && process->ending == GH_ENDING_EXIT && process->status > 0 &&
            !is_request_to_stop(process->status - 128))
            return xasprintf("%s (pid %d) exited with status %d", process->name, process->pid,
                             process->status);
        if (process->is_root && process->ending == GH_ENDING_GONE && !process->unreadable)
            return xasprintf("%s (pid %d) ended without calling exit, and may have crashed", process->name,
                             process->pid);
    }
    /* Ids are given out one after another. */
    size_t count = viewer->process_count;
    if (whole_tree && count > 0 && (uint64_t)viewer->processes[count - 1].id > count)
        return xstrdup("it outgrew its size limit, and some of its processes were dropped");
    return NULL;
}
