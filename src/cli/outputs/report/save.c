/* Keeps one view of a running process or a core as a recording. */
#include "cli/outputs/report/report.h"
#include "cli/recorder/recorder_state.h"

#include <unistd.h>

static void add_process(struct gh_writer *writer, const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    struct gh_writer_process *process =
        gh_writer_begin_process(writer, &(struct gh_recorded_process){.pid = snapshot->pid,
                                                                      .parent_pid = snapshot->parent_pid,
                                                                      .is_root = true,
                                                                      .name = snapshot->name,
                                                                      .command = snapshot->command,
                                                                      .problem = snapshot->books});
    uint64_t id = gh_writer_process_id(process);
    gh_writer_add_reading(
        process, &(struct gh_reading){.snapshot = snapshot, .kind = GH_MOMENT_MARK, .label = "scan"});
    for (const struct gh_view_site *site = view->sites; site < view->sites + view->site_count; site++)
        if (site->frame_count > 0)
            gh_writer_add_stack(writer, id, site->totals.id, site->frames, site->frame_count);
    for (uint32_t i = 0; view->crash && i < GH_CRASH_STACK_COUNT; i++)
        gh_writer_add_stack(writer, id, GH_CRASH_FIRST_STACK + i, view->crash->stacks[i].frames,
                            view->crash->stacks[i].frame_count);
    struct gh_service_tick sum = gh_service_tick_of(snapshot, 0);
    if (gh_is_measured(sum.rss_bytes))
        gh_writer_add_service_tick(writer, &sum);
    bool was_killed = view->process->ending == GH_ENDING_SIGNAL && view->process->status > 0;
    gh_writer_end_process(process,
                          &(struct gh_recorded_process){.ending = view->process->ending,
                                                        .exit_status = GH_UNMEASURED,
                                                        .signal = was_killed ? (uint64_t)view->process->status
                                                                             : GH_UNMEASURED});
}

bool gh_can_save_view(const char *path, bool force) {
    return gh_check_named_output(path, force);
}

bool gh_save_view(const struct gh_view *view, const char *path, bool force) {
    bool is_refused = false;
    char *made =
        gh_create_named_output(&(struct gh_recorder_options){.path = path, .force = force}, &is_refused);
    if (!made)
        return false;
    free(made);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    struct gh_recording_info info = {.version = GH_VERSION,
                                     .command = view->snapshot->command,
                                     .host = host,
                                     .started_unix_ms = view->snapshot->unix_ms};
    struct gh_writer *writer = gh_writer_open(path, &info, GH_RECORDING_BUDGET_BYTES);
    if (!writer) {
        gh_remove_output(path);
        return false;
    }
    add_process(writer, view);
    return gh_writer_close(writer, 0);
}
