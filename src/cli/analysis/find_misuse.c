/* The finding for a misuse of memory that the library caught. */
#include "cli/analysis/findings.h"
#include "cli/common/process.h"
#include "cli/probes/core/core.h"

/* Takes over `text`. */
static char *add_place(char *text, const char *before, const struct gh_view_site *stack) {
    if (stack->frame_count == 0)
        return text;
    char *name = gh_site_name(stack);
    text = reconcat(text, text, before, name, ".", NULL);
    free(name);
    return text;
}

/* For an access, the library's own advice only explains its stacks. */
static char *advice_of(const struct gh_view_crash *crash) {
    if (crash->facts.call[0] || !gh_is_measured(crash->facts.blocks[GH_VICTIM].address))
        return gh_safe_text(crash->facts.advice);
    return xstrdup(crash->stacks[GH_CRASH_FREED].frame_count
                       ? "Free the block only after this use, or clear the pointer that outlived it."
                       : "Compare the index or the length there with the size that was allocated.");
}

/* The program's own handler may recover. */
static const char *outcome_of(const struct gh_view *view) {
    const struct gh_view_process *process = view->process;
    int signal = view->core ? view->core->signal : process->ending == GH_ENDING_SIGNAL ? process->status : 0;
    if (gh_is_crash(signal))
        return "The library stopped the process there.";
    return process->ending == GH_ENDING_EXIT && process->status >= 0
               ? "The library raised a signal there, which the program handled."
               : "The library raised a signal there.";
}

void gh_find_misuse(struct gh_findings *findings, const struct gh_view *view) {
    const struct gh_view_crash *crash = view->crash;
    const struct gh_view_site *access = &crash->stacks[GH_CRASH_ACCESS];
    char *what = gh_safe_text(crash->facts.what), *place = access->frame_count ? gh_site_name(access) : NULL;
    const char *verb = strcmp(crash->facts.how, GH_CRASH_BY_DISCOVERY) == 0 ? "Found" : "Stopped";
    char *title = xasprintf("%s%s%s: %s.", verb, place ? " in " : "", place ? place : "", what);
    char *evidence = xstrdup(outcome_of(view));
    evidence = add_place(evidence, " The block was freed in ", &crash->stacks[GH_CRASH_FREED]);
    evidence = add_place(evidence, " The block was allocated in ", &crash->stacks[GH_CRASH_ALLOCATED]);
    evidence = add_place(evidence, " The block that probably overflowed was allocated in ",
                         &crash->stacks[GH_CRASH_CULPRIT]);
    bool lacks_a_line = strcmp(crash->facts.how, GH_CRASH_BY_DISCOVERY) == 0 ||
                        (gh_is_measured(crash->facts.blocks[GH_VICTIM].address) &&
                         crash->stacks[GH_CRASH_ALLOCATED].frame_count == 0);
    char *advice = advice_of(crash);
    if (lacks_a_line && !strstr(advice, "guard"))
        advice = reconcat(advice, advice,
                          " `glassheap run --guard all` names every line that had a part in it.", NULL);
    gh_findings_add(
        findings,
        gh_finding_at(
            view, NULL, GH_BY_LIVE,
            (struct gh_finding){
                .kind = "misuse", .title = title, .evidence = evidence, .advice = advice, .is_fatal = true}));
    free(place);
    free(what);
}
