/* Folded stacks, as flame graph tools read them: "main;load;parse 4096". */
#include "base/text.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/outputs/export/tally.h"
#include "cli/outputs/report/report.h"

#include <inttypes.h>

static void add_stack(struct gh_bytes *text, const struct gh_view_site *site) {
    if (site->frame_count == 0)
        gh_bytes_print(text, GH_NO_STACK_NAME);
    for (size_t i = site->frame_count; i-- > 0;) {
        char *name = gh_frame_key(site->frames[i]);
        /* The format has no escapes, and Rust's [u8; 4] would be two frames. */
        for (char *semicolon = name; (semicolon = strchr(semicolon, ';'));)
            *semicolon = ',';
        gh_bytes_add(text, name, strlen(name));
        gh_bytes_add(text, ";", i > 0);
        free(name);
    }
}

static int print_folded(const struct gh_view *view, enum gh_measure measure, FILE *out) {
    const char *problem = gh_why_no_profile(view->snapshot);
    if (problem)
        return gh_fail("no stacks to export for process %d: %s", view->snapshot->pid, problem);
    if (measure == GH_MEASURE_LOST && !gh_view_has_measure(view, measure))
        return gh_fail("lost bytes were not measured at this moment; use `glassheap leaks PID -o FILE` or "
                       "`glassheap run --leaks`");
    if (!gh_view_has_measure(view, measure))
        return gh_fail("%s bytes were not measured at this moment; %s", gh_measure_names[measure],
                       measure == GH_MEASURE_COLD ? "record with `glassheap run --cold`" : "try --at peak");
    struct gh_tally tally = gh_tally_sites(view, measure, true, add_stack);
    for (size_t i = 0; i < tally.count; i++)
        (void)fprintf(out, "%s %" PRIu64 "\n", tally.entries[i].name, tally.entries[i].sum);
    if (tally.count == 0)
        gh_say("no sampled site has any weight by '%s'; a lower --sample-bytes sees smaller heaps",
               gh_measure_names[measure]);
    gh_tally_free(&tally);
    return GH_EXIT_OK;
}

int gh_export_folded_by(const struct gh_view *view, const char *measure_name, FILE *out) {
    for (enum gh_measure measure = 0; measure < GH_MEASURE_COUNT; measure++)
        if (gh_text_is(gh_text_trim(gh_text_of(measure_name)), gh_measure_names[measure]))
            return print_folded(view, measure, out);
    gh_say("cannot weigh stacks by '%s'; use live, resident, pinned, cold, allocated, blocks or allocations",
           measure_name);
    return GH_EXIT_USAGE;
}
