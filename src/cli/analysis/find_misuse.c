/* The finding for a misuse of memory that the library stopped. */
#include "cli/analysis/findings.h"

/* Takes over `text`. */
static char *add_place(char *text, const char *before, const struct gh_view_site *stack) {
    if (stack->frame_count == 0)
        return text;
    char *name = gh_site_name(stack);
    text = reconcat(text, text, before, name, ".", NULL);
    free(name);
    return text;
}

void gh_find_misuse(struct gh_findings *findings, const struct gh_view *view) {
    const struct gh_view_crash *crash = view->crash;
    const struct gh_view_site *access = &crash->stacks[GH_CRASH_ACCESS];
    char *what = gh_safe_text(crash->facts.what), *place = access->frame_count ? gh_site_name(access) : NULL;
    char *title = place ? xasprintf("Stopped in %s: %s.", place, what) : xasprintf("Stopped: %s.", what);
    char *evidence = xasprintf("The library ended the process at this misuse of memory.");
    evidence = add_place(evidence, " The block was freed in ", &crash->stacks[GH_CRASH_FREED]);
    evidence = add_place(evidence, " It was allocated in ", &crash->stacks[GH_CRASH_ALLOCATED]);
    evidence = add_place(evidence, " The block that probably overflowed was allocated in ",
                         &crash->stacks[GH_CRASH_NEIGHBOUR]);
    char *advice = xstrdup(crash->facts.advice);
    for (char *at = advice; (at = strchr(at, '\n')) != NULL;)
        *at = ' ';
    gh_findings_add(findings, gh_finding_at(view, NULL, GH_BY_LIVE,
                                            (struct gh_finding){.kind = "misuse",
                                                                .title = title,
                                                                .evidence = evidence,
                                                                .advice = gh_safe_text(advice),
                                                                .is_fatal = true}));
    free(advice);
    free(place);
    free(what);
}
