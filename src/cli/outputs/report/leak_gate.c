/* The verdict of `run --fail-over` on a recording with scans. */
#include "cli/analysis/gate.h"
#include "cli/outputs/report/text.h"

static enum gh_verdict judge(const struct gh_viewer *viewer, uint64_t limit_bytes) {
    const struct gh_view_process *worst = gh_worst_loser(viewer);
    if (worst && worst->lost_bytes > limit_bytes) {
        gh_say("%s (pid %d) has lost %s, which is over the limit of %s", worst->name, worst->pid,
               gh_size_words(worst->lost_bytes).text, gh_size_words(limit_bytes).text);
        return GH_VERDICT_OVER;
    }
    size_t count = 0;
    const struct gh_view_process *all = gh_viewer_processes(viewer, &count);
    for (const struct gh_view_process *process = all; process < all + count; process++) {
        if ((process->has_crash && gh_is_measured(limit_bytes)) ||
            (process->is_scanned && !gh_is_measured(process->lost_bytes))) {
            gh_say("lost memory cannot be judged: %s (pid %d) %s; `glassheap report --pid %d` says why",
                   process->name, process->pid,
                   process->has_crash ? "misused memory" : "could not be scanned", process->pid);
            return GH_VERDICT_UNKNOWN;
        }
    }
    if (!worst)
        gh_say("nothing was scanned for lost blocks: no process on the library called exit or "
               "glassheap_mark. For a "
               "server, run `glassheap leaks PID` while it runs");
    return worst ? GH_VERDICT_WITHIN : GH_VERDICT_UNKNOWN;
}

enum gh_verdict gh_judge_losses(const char *recording_path, uint64_t limit_bytes) {
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_open(&(struct gh_subject){.path = recording_path}, false, &error);
    enum gh_verdict verdict = viewer ? judge(viewer, limit_bytes) : GH_VERDICT_UNKNOWN;
    gh_viewer_close(viewer);
    return verdict;
}
