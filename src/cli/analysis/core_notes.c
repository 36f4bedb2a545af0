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

/* The first frame that names a site and whose file is not here, or NULL. */
static const struct gh_frame *frame_without_file(const struct gh_view *view) {
    for (size_t i = 0; i < view->site_count; i++) {
        const struct gh_frame *frame = gh_own_frame(&view->sites[i]);
        if (frame && frame->why_unnamed && frame->build_id &&
            (strcmp(frame->why_unnamed, GH_NO_FILE) == 0 || strcmp(frame->why_unnamed, GH_OTHER_BUILD) == 0))
            return frame;
    }
    return NULL;
}

void gh_note_core(struct gh_service *service) {
    const struct gh_core_facts *core = service->view->core;
    add_note(service,
             xstrdup("A core does not say which pages were resident, shared or in swap, nor what the "
                     "cgroup held or how long the process had run."));
    for (enum gh_gap_cause cause = 0; cause < GH_GAP_CAUSE_COUNT; cause++)
        note_gaps(service, core, cause);
    const struct gh_frame *frame = frame_without_file(service->view);
    if (frame)
        add_note(service,
                 xasprintf("This machine lacks the %s that the process ran (build %s). Name a copy of it, or "
                           "a folder that has one, with --binaries.",
                           frame->module, frame->build_id));
    if (core->lacks_threads && service->view->snapshot->books != GH_INSPECT_OTHER_MACHINE)
        add_note(service,
                 xstrdup("Its notes are truncated or damaged, so it may lack threads, their registers "
                         "and the names of files."));
}
