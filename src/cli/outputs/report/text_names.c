/* Says why the largest sites lack names. */
#include "cli/common/memory.h"
#include "cli/outputs/report/report.h"
#include "cli/symbols/missing.h"

/* The frame that would give the site a better name, or NULL. */
static const struct gh_frame *gap_of(const struct gh_view_site *site) {
    const struct gh_frame *own = gh_own_frame(site);
    if (!own || (own->language && own->function))
        return NULL;
    /* Without its flags, V8 runs every function that it interprets in this one piece of its own code. */
    static const struct gh_frame interpreted = {.language = "javascript"};
    for (size_t i = 0; i < site->frame_count; i++) {
        const struct gh_frame *frame = site->frames[i];
        if (frame->language && !frame->module && !frame->function && frame->address != 0)
            return frame;
        if (frame->function && strcmp(frame->function, "Builtins_InterpreterEntryTrampoline") == 0)
            return &interpreted;
    }
    return own->function ? NULL : own;
}

char *gh_missing_names_advice(const struct gh_view *view, size_t limit) {
    for (size_t i = 0; i < GH_MIN(view->site_count, limit); i++) {
        const struct gh_frame *gap = gap_of(&view->sites[i]);
        if (gap)
            return gh_why_unnamed(gap, view->moment != NULL);
    }
    return NULL;
}
