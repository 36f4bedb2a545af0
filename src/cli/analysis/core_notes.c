/* What a core cannot tell, and what it lacks. */
#include "cli/analysis/service.h"
#include "cli/analysis/viewer.h"
#include "cli/probes/core/core.h"

#include <inttypes.h>

static void add_note(struct gh_service *service, char *text) {
    *GH_APPEND(service->notes, service->note_count, service->note_capacity) = text;
}

static void note_gaps(struct gh_service *service, const struct gh_core_facts *core, enum gh_gap_cause cause) {
    uint64_t bytes = 0, count = 0, first = 0;
    for (size_t i = 0; i < core->gap_count; i++)
        if (core->gaps[i].cause == cause) {
            first = count++ == 0 ? core->gaps[i].start : first;
            bytes += core->gaps[i].end - core->gaps[i].start;
        }
    if (count > 0)
        add_note(service, xasprintf("It lacks %s that the process may have written, in %s from 0x%" PRIx64
                                    ", because %s.",
                                    gh_size_words(bytes).text, gh_count_of_words(count, "range").text, first,
                                    gh_gap_reason(cause)));
}

void gh_note_core(struct gh_service *service) {
    const struct gh_core_facts *core = service->view->core;
    add_note(service,
             xstrdup("A core does not say which pages were resident, shared or in swap, nor what the "
                     "cgroup held or how long the process had run."));
    for (enum gh_gap_cause cause = 0; cause < GH_GAP_CAUSE_COUNT; cause++)
        note_gaps(service, core, cause);
    if (core->lacks_threads && service->view->snapshot->books != GH_INSPECT_OTHER_MACHINE)
        add_note(service,
                 xstrdup("Its notes are truncated or damaged, so it may lack threads, their registers "
                         "and the names of files."));
}
