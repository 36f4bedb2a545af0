/* The findings that a scan for lost blocks gives, and what it adds to those about growth. */
#include "cli/analysis/findings.h"
#include "cli/analysis/scans.h"

static char *lost_title(const struct gh_leaks *leaks, const struct gh_loss *first) {
    struct gh_words bytes = gh_size_words(leaks->lost_bytes),
                    blocks = gh_count_of_words(leaks->lost_blocks, "block");
    if (!first)
        return xasprintf("%s is lost: nothing points to %s.", bytes.text, blocks.text);
    char *name = first->site ? gh_site_name(first->site) : gh_lost_kind_words(&first->sum), *title;
    if (first->sum.bytes == leaks->lost_bytes && first->site)
        title = xasprintf("%s is lost: nothing points to %s from %s.", bytes.text, blocks.text, name);
    else if (first->sum.bytes == leaks->lost_bytes)
        title = xasprintf("%s is lost in %s, which nothing points to.", bytes.text, name);
    else
        title = xasprintf("%s is lost: nothing points to %s; %s of it is %s %s.", bytes.text, blocks.text,
                          gh_size_words(first->sum.bytes).text, first->site ? "from" : "in", name);
    free(name);
    return title;
}

void gh_find_lost(struct gh_findings *findings, const struct gh_view *scanned) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    if (gh_or_zero(leaks->lost_bytes) == 0)
        return;
    size_t count = 0;
    struct gh_loss *losses = gh_list_losses(scanned, &count);
    char *opening = gh_moment_opening(scanned);
    uint64_t hanging_bytes = gh_minus_or_zero(leaks->lost_bytes, leaks->dropped_bytes);
    char *hanging = hanging_bytes ? xasprintf(" The program dropped %s of them, and %s hangs off those.",
                                              gh_count_words(leaks->dropped_blocks).text,
                                              gh_size_words(hanging_bytes).text)
                                  : xstrdup("");
    uint64_t live_bytes = leaks->lost_bytes + gh_or_zero(leaks->reachable_bytes);
    bool has_site = count > 0 && losses[0].site;
    struct gh_finding finding = {
        .kind = "lost_memory",
        .title = lost_title(leaks, count ? losses : NULL),
        .evidence =
            xasprintf("%sa scan could reach these blocks from no global, stack, register or mapping. They "
                      "are %s of the live heap.%s",
                      opening, gh_share_words(leaks->lost_bytes, live_bytes).text, hanging),
        .advice =
            xstrdup(has_site ? "Free the dropped blocks where the last pointer to them is overwritten or "
                               "goes out of scope."
                             : "To learn where they were allocated, take more samples: `glassheap run "
                               "--leaks --sample-bytes 1`."),
        .bytes = leaks->lost_bytes,
        .is_proven = leaks->lost_bytes >= live_bytes / 100,
        .site_ids = xcalloc(leaks->group_count, sizeof(uint32_t))};
    bool *is_listed = xcalloc(scanned->snapshot->profile.site_count, sizeof *is_listed);
    for (size_t i = 0; i < leaks->group_count; i++) {
        uint64_t id = leaks->groups[i].site_id;
        if (gh_view_site(scanned, id) && !is_listed[id]) {
            is_listed[id] = true;
            finding.site_ids[finding.site_count++] = (uint32_t)id;
        }
    }
    gh_findings_add(findings, gh_finding_at(scanned, NULL, GH_BY_LIVE, finding));
    free(is_listed);
    free(hanging);
    free(opening);
    free(losses);
}

/* ---- Growth ---- */

static void replace(char **text, char *other) {
    free(*text);
    *text = other;
}

static struct gh_fate fate_in(const struct gh_view *scanned, const struct gh_finding *finding) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    const struct gh_view_site **sites =
        (const struct gh_view_site **)xcalloc(finding->site_count, sizeof *sites);
    size_t count = 0;
    for (size_t i = 0; i < finding->site_count; i++) {
        sites[count] = gh_view_site(scanned, finding->site_ids[i]);
        count += sites[count] != NULL;
    }
    struct gh_fate fate = gh_fate_of(sites, count);
    free((void *)sites);
    if (finding->site_count == 0 && leaks->holder_count > 0)
        fate = (struct gh_fate){.held_bytes = leaks->holders[0].bytes, .held_by = leaks->holders[0].name};
    if (finding->site_count == 0)
        fate.live_bytes = gh_or_zero(leaks->lost_bytes) + gh_or_zero(leaks->reachable_bytes);
    /* An estimate may be more than the total, which is exact. */
    fate.lost_bytes = finding->site_count ? GH_MIN(fate.lost_bytes, gh_or_zero(leaks->lost_bytes))
                                          : gh_or_zero(leaks->lost_bytes);
    return fate;
}

/* False if the scan came too early or too late to have seen much of it. */
static bool explain_by(struct gh_finding *finding, const struct gh_view *scanned) {
    struct gh_fate fate = fate_in(scanned, finding);
    bool is_lost = fate.lost_bytes > 0 && fate.lost_bytes >= fate.live_bytes / 2;
    if (fate.live_bytes <= finding->bytes / 10 || (!is_lost && !fate.held_by))
        return false;
    char *opening = gh_moment_opening(scanned);
    if (is_lost) {
        replace(&finding->title, concat(finding->title, " Its blocks are lost.", NULL));
        replace(&finding->evidence,
                xasprintf("%s %sa scan found that nothing points to %s of it.", finding->evidence, opening,
                          gh_size_words(fate.lost_bytes).text));
        replace(&finding->advice,
                xstrdup("This is a leak. Look for a path that returns early, or that overwrites "
                        "the last pointer to a block."));
        finding->is_proven = true;
    } else {
        char *holder = gh_safe_text(fate.held_by);
        replace(&finding->evidence, xasprintf("%s %sa scan found %s of it held by %s.", finding->evidence,
                                              opening, gh_size_words(fate.held_bytes).text, holder));
        replace(&finding->advice,
                xstrdup("The program can still reach these blocks. Give their holder a bound; if it "
                        "has one and is still filling up, record for longer."));
        free(holder);
    }
    free(opening);
    return true;
}

void gh_explain_growth(struct gh_finding *finding, const struct gh_view *view) {
    enum { MOST_TRIED = 4 };
    if (view->scanned && explain_by(finding, view->scanned))
        return;
    /* A program may free what grew just before its exit, so earlier scans get their turn. */
    size_t tried = 0;
    for (size_t i = view->moment_count; i-- > 0 && tried < MOST_TRIED;) {
        if (!view->moments[i].is_scanned)
            continue;
        tried++;
        const struct gh_view *other = gh_view_open_moment(view, i);
        bool is_explained = other && other->scanned && explain_by(finding, other);
        gh_view_close_moment(other);
        if (is_explained)
            return;
    }
    const struct gh_view_process *process = view->process;
    char *step =
        process->ending == GH_ENDING_RUNNING
            ? xasprintf("Run `glassheap leaks %d` to learn whether these blocks are lost, or who holds "
                        "them. ",
                        process->pid)
            : xstrdup("Run `glassheap leaks PID` while it runs, to learn whether these blocks are lost, "
                      "or who holds them. ");
    replace(&finding->advice, concat(step, finding->advice, NULL));
    free(step);
}
