/* Runs the finders, each on the moments that can show its fault. */
#include "cli/analysis/findings.h"

typedef void finder(struct gh_findings *findings, const struct gh_view *view);

/* More processes than this are not searched, the smallest being left out. */
enum { MOST_SEARCHED = 256 };

struct gh_finding gh_finding_at(const struct gh_view *view, const struct gh_site_group *group,
                                enum gh_weight weight, struct gh_finding finding) {
    finding.pid = view->process->pid;
    finding.process_id = view->process->id;
    finding.moment_id = view->moment ? view->moment->id : 0;
    finding.time_ms = view->moment ? view->moment->time_ms : view->snapshot->uptime_ms;
    finding.site_ids = group ? xcalloc(group->site_count, sizeof *finding.site_ids) : finding.site_ids;
    for (size_t i = 0; group && i < group->site_count; i++)
        if (gh_site_weight(&group->sites[i]->totals, weight))
            finding.site_ids[finding.site_count++] = group->sites[i]->totals.id;
    return finding;
}

void gh_findings_add(struct gh_findings *findings, struct gh_finding finding) {
    *GH_APPEND(findings->items, findings->count, findings->capacity) = finding;
}

struct gh_finding gh_finding_copy(const struct gh_finding *finding) {
    struct gh_finding copy = *finding;
    size_t bytes = finding->site_count * sizeof *finding->site_ids;
    copy.title = xstrdup(finding->title);
    copy.evidence = xstrdup(finding->evidence);
    copy.advice = xstrdup(finding->advice);
    copy.site_ids = bytes ? xmemdup(finding->site_ids, bytes, bytes) : NULL;
    return copy;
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

/* Close it with close_other. NULL if the file is damaged. */
static const struct gh_view *open_other(const struct gh_view *view, size_t moment_index) {
    return !view->moment || view->moment == &view->moments[moment_index]
               ? view
               : gh_view_open_moment(view, moment_index);
}

static void close_other(const struct gh_view *view, const struct gh_view *other) {
    if (other != view)
        gh_view_close_moment(other);
}

static uint64_t figure_of(const struct gh_history_point *point, size_t offset) {
    return *(const uint64_t *)((const char *)point + offset);
}

/* At the peak, a heap is often still full and freshly written: what pins it or goes cold shows later. The
 * peak is the default moment and so speaks for the whole run. If it shows nothing, the worst moments get
 * their turn.
 */
static void find_in_run(struct gh_findings *findings, const struct gh_view *view, finder *find,
                        size_t figure_offset) {
    enum { TRIES = 3, NEGLIGIBLE_BYTES = 4 << 20 };
    const struct gh_timeline *timeline = &view->viewer->timeline;
    size_t before = findings->count;
    find(findings, view);
    if (!view->speaks_for_run)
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
        const struct gh_view *other = open_other(view, timeline->history[worst].moment_index);
        if (other)
            find(findings, other);
        close_other(view, other);
    }
}

static int weightiest_first(const void *left, const void *right) {
    const struct gh_finding *a = left, *b = right;
    if (a->is_fatal != b->is_fatal)
        return a->is_fatal ? -1 : 1;
    if (a->is_proven != b->is_proven)
        return a->is_proven ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->pid != b->pid ? (a->pid > b->pid) - (a->pid < b->pid) : strcmp(a->title, b->title);
}

void gh_findings_sort(struct gh_findings *findings) {
    if (findings->count)
        qsort(findings->items, findings->count, sizeof *findings->items, weightiest_first);
}

static void find_trends(const struct gh_view *view) {
    struct gh_timeline *timeline = &view->viewer->timeline;
    const struct gh_view *last =
        open_other(view, timeline->history[timeline->history_count - 1].moment_index);
    if (last) {
        gh_find_kill(last);
        gh_find_growth(last);
        struct gh_findings thrashing = {0};
        if (last->snapshot->books == GH_INSPECT_OK)
            gh_find_thrashing(&thrashing, last);
        for (size_t i = 0; i < thrashing.count; i++)
            *GH_APPEND(timeline->trends, timeline->trend_count, timeline->trend_capacity) =
                (struct gh_trend){.finding = thrashing.items[i]};
        free(thrashing.items);
    }
    close_other(view, last);
    timeline->has_trends = true;
}

struct gh_finding *gh_view_findings(const struct gh_view *view, size_t *count) {
    struct gh_findings findings = {0};
    const struct gh_timeline *timeline = &view->viewer->timeline;
    if (view->moment)
        gh_recorded_read_history(view->viewer);
    if (timeline->history_count && !timeline->has_trends)
        find_trends(view);
    for (size_t i = 0; i < timeline->trend_count; i++) {
        const struct gh_trend *trend = &timeline->trends[i];
        bool is_of_moment = trend->subject && view->moment && !view->speaks_for_run;
        struct gh_finding finding =
            is_of_moment ? gh_growth_at(trend, view) : gh_finding_copy(&trend->finding);
        if (trend->is_of_blocks)
            gh_explain_growth(&finding, view);
        gh_findings_add(&findings, finding);
    }
    if (view->crash)
        gh_find_misuse(&findings, view);
    if (view->scanned)
        gh_find_lost(&findings, view->scanned);
    if (view->snapshot->books == GH_INSPECT_OK && timeline->history_count) {
        find_in_run(&findings, view, gh_find_pinning,
                    offsetof(struct gh_history_point, parts[GH_PART_HEAP_PINNED]));
        find_in_run(&findings, view, gh_find_cold, offsetof(struct gh_history_point, cold_bytes));
        find_in_run(&findings, view, gh_find_skipped_release,
                    offsetof(struct gh_history_point, parts[GH_PART_HEAP_RETAINED]));
    }
    gh_findings_sort(&findings);
    *count = findings.count;
    return findings.items;
}

static int highest_first(const void *left, const void *right) {
    uint64_t a = gh_or_zero((*(const struct gh_view_process *const *)left)->peak_bytes);
    uint64_t b = gh_or_zero((*(const struct gh_view_process *const *)right)->peak_bytes);
    return (a < b) - (a > b);
}

static bool must_be_searched(const struct gh_view_process *process) {
    return process->oom_killed || process->has_crash || gh_or_zero(process->lost_bytes) > 0;
}

/* The compilers of a build are too brief to show growth, and too many to look at one by one. */
static bool is_worth_searching(const struct gh_view_process *process) {
    enum { BRIEF_MS = 1000 };
    return gh_is_measured(process->peak_bytes) &&
           (must_be_searched(process) || process->is_root || process->ending == GH_ENDING_RUNNING ||
            process->last_ms - process->first_ms >= BRIEF_MS || process->peak_bytes >= 64 * GH_MIB);
}

void gh_keep_larger(struct gh_set_aside *kept, const struct gh_set_aside *other) {
    if (other->bytes <= kept->bytes)
        return;
    free(kept->note);
    *kept = (struct gh_set_aside){xstrdup(other->note), other->bytes};
}

void gh_viewer_find_all(struct gh_viewer *viewer) {
    if (viewer->has_findings)
        return;
    const struct gh_view_process **searched =
        (const struct gh_view_process **)xcalloc(viewer->process_count, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < viewer->process_count; i++)
        if (is_worth_searching(&viewer->processes[i]))
            searched[count++] = &viewer->processes[i];
    qsort((void *)searched, count, sizeof(void *), highest_first);
    struct gh_findings all = {0};
    struct gh_viewer *other = gh_viewer_borrow(viewer);
    for (size_t i = 0; i < count; i++) {
        struct gh_view_error error;
        const struct gh_view *view = i < MOST_SEARCHED || must_be_searched(searched[i])
                                         ? gh_viewer_load(other, searched[i], GH_VIEW_PEAK, &error)
                                         : NULL;
        size_t found_count = 0;
        struct gh_finding *found = view ? gh_view_findings(view, &found_count) : NULL;
        for (size_t at = 0; at < found_count; at++)
            gh_findings_add(&all, found[at]);
        free(found);
        gh_keep_larger(&viewer->set_aside, &other->timeline.set_aside);
    }
    gh_viewer_close(other);
    free((void *)searched);
    gh_findings_sort(&all);
    viewer->findings = all.items;
    viewer->finding_count = all.count;
    viewer->has_findings = true;
}

void gh_finding_clear(struct gh_finding *finding) {
    free(finding->title);
    free(finding->evidence);
    free(finding->advice);
    free(finding->site_ids);
}

void gh_findings_free(struct gh_finding *findings, size_t count) {
    for (size_t i = 0; i < count; i++)
        gh_finding_clear(&findings[i]);
    free(findings);
}
