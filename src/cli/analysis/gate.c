#include "cli/analysis/gate.h"

#include "cli/analysis/viewer.h"

#include <signal.h>

/* Whether a small and brief process is seen at all is chance. */
static bool counts(const struct gh_view_process *process) {
    enum { BRIEF_MS = 1000 };
    return process->is_root || gh_or_zero(process->high_water_bytes) >= GH_SMALL_PROCESS_BYTES ||
           process->last_ms - process->first_ms >= BRIEF_MS;
}

/* A process counts as the last program that it ran, since the others are seen only by chance. */
static uint64_t sum_of_peaks(const struct gh_viewer *viewer) {
    uint64_t own_bytes = 0, backed_bytes = 0;
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        if (process->ending == GH_ENDING_EXEC || !counts(process))
            continue;
        if (!gh_is_measured(process->footprint.own_bytes) && gh_is_measured(process->peak_bytes))
            return GH_UNMEASURED;
        own_bytes += gh_or_zero(process->footprint.own_bytes);
        backed_bytes = GH_MAX(backed_bytes, gh_or_zero(process->footprint.backed_bytes));
    }
    return own_bytes + backed_bytes;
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
}

/* The ways in which a test stops a server, also as a shell or a JVM passes them on. */
static bool is_request_to_stop(int signal) {
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

char *gh_why_run_is_unsound(const struct gh_service *service) {
    const struct gh_viewer *viewer = service->view->viewer;
    if (!service->finished)
        return xstrdup("its recorder was killed or is still running");
    for (const struct gh_view_process *process = viewer->processes;
         process < viewer->processes + viewer->process_count; process++) {
        if (process->oom_killed)
            return xasprintf("the kernel killed %s (pid %d) for lack of memory", process->name, process->pid);
        if (process->ending == GH_ENDING_SIGNAL && !is_request_to_stop(process->status) &&
            (process->is_root || process->status != SIGPIPE))
            return xasprintf("%s (pid %d) was ended by signal %d (%s)", process->name, process->pid,
                             process->status, strsignal(process->status));
        if (process->is_root && process->ending == GH_ENDING_EXIT && process->status > 0 &&
            !is_request_to_stop(process->status - 128))
            return xasprintf("%s (pid %d) exited with status %d", process->name, process->pid,
                             process->status);
    }
    return NULL;
}
