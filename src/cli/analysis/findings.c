/* Runs the finders, each on the moments that can show its fault. */
#include "cli/analysis/findings.h"

typedef void finder(struct gh_findings *findings, const struct gh_view *view);

void gh_findings_add(struct gh_findings *findings, struct gh_finding finding) {
    const struct gh_view *view = findings->view;
    const struct gh_view_site *elsewhere = finding.site;
    finding.site = NULL;
    for (size_t i = 0; elsewhere && i < view->site_count; i++)
        if (view->sites[i].totals.id == elsewhere->totals.id)
            finding.site = &view->sites[i];
    *GH_APPEND(findings->items, findings->count, findings->capacity) = finding;
}

char *gh_moment_opening(const struct gh_view *view) {
    const struct gh_view_moment *moment = view->moment;
    if (!moment)
        return xstrdup("Now ");
    if (!moment->label)
        return xasprintf("At %s, ", moment->is_exit ? "exit" : gh_duration_words(moment->time_ms).text);
    char *label = gh_safe_text(moment->label);
    char *text = xasprintf("At mark '%s', ", label);
    free(label);
    return text;
}

static void find_at(struct gh_findings *findings, finder *find, size_t moment_index) {
    const struct gh_view *view = findings->view;
    if (!view->moment || view->moment == &view->moments[moment_index]) {
        find(findings, view);
        return;
    }
    const struct gh_view *other = gh_view_open_moment(view, moment_index);
    if (other)
        find(findings, other);
    gh_view_close_moment(other);
}

static uint64_t figure_of(const struct gh_history_point *point, size_t offset) {
    return *(const uint64_t *)((const char *)point + offset);
}

/* At the peak, a heap is often still full and freshly written: what pins it or goes cold shows later. The
 * peak is the default moment and so speaks for the whole run. If it shows nothing, the worst moments get
 * their turn.
 */
static void find_in_run(struct gh_findings *findings, finder *find, size_t figure_offset) {
    enum { TRIES = 3, NEGLIGIBLE_BYTES = 1 << 20 };
    const struct gh_view *view = findings->view;
    const struct gh_timeline *timeline = &view->viewer->timeline;
    size_t before = findings->count;
    find(findings, view);
    if (!view->moment || !view->moment->is_peak)
        return;
    bool tried[GH_HISTORY_POINTS] = {0};
    for (int try = 0; try < TRIES && findings->count == before; try++) {
        size_t worst = SIZE_MAX;
        uint64_t worst_bytes = NEGLIGIBLE_BYTES;
        for (size_t i = 0; i < timeline->history_count; i++) {
            uint64_t bytes = figure_of(&timeline->history[i], figure_offset);
            if (!tried[i] && bytes >= worst_bytes) {
                worst = i;
                worst_bytes = bytes;
            }
        }
        if (worst == SIZE_MAX)
            return;
        tried[worst] = true;
        find_at(findings, find, timeline->history[worst].moment_index);
    }
}

static int weightiest_first(const void *left, const void *right) {
    const struct gh_finding *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : strcmp(a->title, b->title);
}

struct gh_finding *gh_view_findings(const struct gh_view *view, size_t *count) {
    struct gh_findings findings = {.view = view};
    const struct gh_timeline *timeline = &view->viewer->timeline;
    if (view->moment)
        gh_recorded_read_history(view->viewer);
    if (view->snapshot->books == GH_INSPECT_OK && timeline->history_count) {
        size_t last = timeline->history[timeline->history_count - 1].moment_index;
        find_at(&findings, gh_find_growth, last);
        find_at(&findings, gh_find_thrashing, last);
        find_in_run(&findings, gh_find_pinning, offsetof(struct gh_history_point, pinned_bytes));
        find_in_run(&findings, gh_find_cold, offsetof(struct gh_history_point, cold_bytes));
        find_in_run(&findings, gh_find_skipped_release, offsetof(struct gh_history_point, retained_bytes));
    }
    if (findings.count)
        qsort(findings.items, findings.count, sizeof *findings.items, weightiest_first);
    *count = findings.count;
    return findings.items;
}

void gh_findings_free(struct gh_finding *findings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(findings[i].title);
        free(findings[i].evidence);
        free(findings[i].advice);
    }
    free(findings);
}
