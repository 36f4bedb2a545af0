/* Finds sites that keep growing. A heap that is built and then held or freed grows too, so the test is that
 * the growth was steady and had not stopped when the process was last seen. */
#include "cli/analysis/findings.h"

#include <math.h>

enum { SLICES = 5, MIN_WINDOW_MS = 1900, MAX_FINDINGS = 3, MIN_GROWTH_BYTES = 1 << 20 };
/* Growth must be this many times its own sampling error. */
#define MIN_DEVIATIONS 3.5
/* A slice counts as growing if it has this share of the mean rate. */
#define MIN_RATE_SHARE 0.25

/* The readings that cut a stretch of time into slices. */
struct window {
    const struct gh_history_point *points[SLICES + 1];
    size_t count;
};

struct growth {
    const struct gh_site_group *group;
    uint64_t first_bytes, last_bytes, duration_ms;
};

static uint64_t distance(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

static struct window cut_window(const struct gh_history_point *const *points, size_t count,
                                uint64_t from_ms) {
    struct window window = {0};
    uint64_t to_ms = points[count - 1]->time_ms, slice_ms = (to_ms - from_ms) / SLICES;
    for (size_t slice = 0; slice < SLICES; slice++) {
        uint64_t wanted_ms = from_ms + slice * slice_ms;
        const struct gh_history_point *best = points[0];
        for (size_t i = 1; i < count; i++)
            if (distance(points[i]->time_ms, wanted_ms) < distance(best->time_ms, wanted_ms))
                best = points[i];
        bool is_apart =
            window.count == 0 || best->time_ms > window.points[window.count - 1]->time_ms + slice_ms / 2;
        if (is_apart && best->time_ms + slice_ms / 2 < to_ms)
            window.points[window.count++] = best;
    }
    window.points[window.count++] = points[count - 1];
    return window;
}

static uint64_t live_bytes_at(const struct gh_history_point *point, const struct gh_site_group *group) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < group->site_count; i++)
        if (group->sites[i]->totals.id < point->site_count)
            bytes += point->live_bytes[group->sites[i]->totals.id];
    return bytes;
}

/* Site totals come once a second. In a short run only the ticks can tell whether the end was a plateau. */
static bool heap_still_grew(const struct gh_view *view, uint64_t stretch_ms, double bytes_per_ms) {
    if (view->tick_count == 0)
        return false;
    const struct gh_view_tick *last = &view->ticks[view->tick_count - 1], *tick = last;
    while (tick > view->ticks && last->time_ms - tick->time_ms < stretch_ms)
        tick--;
    double gained = (double)gh_or_zero(last->heap_bytes) - (double)gh_or_zero(tick->heap_bytes);
    return gained > MIN_RATE_SHARE * bytes_per_ms * (double)(last->time_ms - tick->time_ms);
}

/* A cache that fills gains less and less. `margin_bytes` allows for sampling. */
static bool levels_off(const struct window *window, const struct growth *growth, double margin_bytes) {
    const struct gh_history_point *middle = window->points[window->count / 2];
    double middle_bytes = (double)live_bytes_at(middle, growth->group);
    double early_ms = (double)(middle->time_ms - window->points[0]->time_ms);
    double early_rate = (middle_bytes - (double)growth->first_bytes) / early_ms;
    double expected_bytes = early_rate * ((double)growth->duration_ms - early_ms);
    return (double)growth->last_bytes - middle_bytes + margin_bytes < expected_bytes / 2;
}

static bool keeps_growing(const struct gh_view *view, const struct window *window, struct growth *growth) {

    const struct gh_history_point *const *points = window->points;
    size_t last = window->count - 1;
    growth->duration_ms = points[last]->time_ms - points[0]->time_ms;
    growth->first_bytes = live_bytes_at(points[0], growth->group);
    growth->last_bytes = live_bytes_at(points[last], growth->group);
    double gained = (double)growth->last_bytes - (double)growth->first_bytes;
    /* Only blocks that came or went between the two readings add to the error of their difference. */
    const struct gh_site *totals = &growth->group->totals;
    double changed_bytes = gained + 2 * (double)gh_minus_or_zero(totals->allocated_bytes, totals->live_bytes);
    double uncertain_bytes = GH_MIN((double)growth->last_bytes, GH_MAX(changed_bytes, 0));
    double deviation = sqrt(uncertain_bytes * (double)view->snapshot->profile.sample_bytes);
    if (growth->duration_ms < MIN_WINDOW_MS || gained < (double)MIN_GROWTH_BYTES ||
        gained < MIN_DEVIATIONS * deviation)
        return false;

    if (levels_off(window, growth, sqrt(gained * (double)view->snapshot->profile.sample_bytes)))
        return false;
    double bytes_per_ms = gained / (double)growth->duration_ms;
    size_t pauses = 0;
    for (size_t i = 1; i <= last; i++) {
        double step = (double)live_bytes_at(points[i], growth->group) -
                      (double)live_bytes_at(points[i - 1], growth->group);
        if (step >= MIN_RATE_SHARE * bytes_per_ms * (double)(points[i]->time_ms - points[i - 1]->time_ms))
            continue;
        /* One pause among four slices or more may be chance; a fall, or a pause at the end, is not a leak. */
        if (i == last || step < -gained / 10 || last < 4 || ++pauses > 1)
            return false;
    }
    uint64_t last_slice_ms = points[last]->time_ms - points[last - 1]->time_ms;
    return last_slice_ms * 4 <= growth->duration_ms ||
           heap_still_grew(view, growth->duration_ms / SLICES, bytes_per_ms);
}

/* A job such as a compiler builds its data until it is done, and exits without freeing it. That data arrives
 * by many paths through the program, where a leak has a few. */
static bool is_a_finished_jobs_data(const struct gh_view *last, const struct gh_site_group *group) {
    enum { MOST_STACKS_OF_A_LEAK = 8 };
    uint64_t bytes = 0;
    for (size_t i = 0; i < GH_MIN(group->site_count, (size_t)MOST_STACKS_OF_A_LEAK); i++)
        bytes += group->sites[i]->totals.live_bytes;
    return last->process->ending == GH_ENDING_EXIT && bytes < group->totals.live_bytes / 4 * 3;
}

static void report(struct gh_findings *findings, const struct growth *growth) {
    const struct gh_site_group *group = growth->group;
    uint64_t gained = growth->last_bytes - growth->first_bytes;
    double bytes_per_second = 1000.0 * (double)gained / (double)growth->duration_ms;
    bool is_slow = bytes_per_second < 100 * 1024;
    char *name = gh_site_name(group->sites[0]);
    gh_findings_add(
        findings,
        (struct gh_finding){
            .kind = "growing_site",
            .title = xasprintf("%s keeps growing: it holds %s, and gains %s %s.", name,
                               gh_size_words(growth->last_bytes).text,
                               gh_size_words((uint64_t)(bytes_per_second * (is_slow ? 3600 : 1))).text,
                               is_slow ? "an hour" : "a second"),
            .evidence =
                xasprintf("Its live bytes rose steadily from %s to %s over %s, and were still rising at "
                          "the last reading. It has %s live (%s), and has freed %s of what it allocated.",
                          gh_size_words(growth->first_bytes).text, gh_size_words(growth->last_bytes).text,
                          gh_duration_words(growth->duration_ms).text,
                          gh_count_of_words(group->totals.live_blocks, "block").text,
                          gh_count_of_words(group->totals.live_samples, "sample").text,
                          gh_share_words(group->totals.allocated_bytes - group->totals.live_bytes,
                                         group->totals.allocated_bytes)
                              .text),
            .advice =
                xstrdup("Follow these blocks to where they should be freed: look for a path that returns "
                        "early, or a cache, list or queue with no bound. If the program is still loading "
                        "its data, record it for longer."),
            .bytes = gained,
            .site = group->sites[0]});
    free(name);
}

void gh_find_growth(struct gh_findings *findings, const struct gh_view *last) {
    const struct gh_timeline *timeline = &last->viewer->timeline;
    const struct gh_history_point *points[GH_HISTORY_POINTS + 1], *first = &timeline->history[0];
    size_t count = 0;
    /* A process that started during the recording held nothing then. */
    const struct gh_history_point start = {.time_ms =
                                               first->time_ms - GH_MIN(first->uptime_ms, first->time_ms)};
    if (last->moment && first->uptime_ms <= first->time_ms + MIN_WINDOW_MS / 4)
        points[count++] = &start;
    for (size_t i = 0; i < timeline->history_count; i++)
        points[count++] = &timeline->history[i];

    if (count < 3)
        return;
    /* The later windows show a leak that follows a large start-up, or that began late. */
    uint64_t from_ms = points[0]->time_ms, span_ms = points[count - 1]->time_ms - from_ms;
    const struct window windows[] = {cut_window(points, count, from_ms),
                                     cut_window(points, count, from_ms + span_ms / 5),
                                     cut_window(points, count, from_ms + span_ms / 2)};
    struct gh_site_groups groups = gh_group_sites(last, GH_BY_LIVE);
    size_t limit = findings->count + MAX_FINDINGS;
    for (size_t i = 0; i < groups.count && findings->count < limit; i++) {
        struct growth growth = {.group = &groups.items[i]};
        bool grows = false;
        for (size_t at = 0; at < GH_COUNT_OF(windows) && !grows; at++)
            grows = windows[at].count >= (at == 0 ? 3 : 4) && keeps_growing(last, &windows[at], &growth);
        /* What is smaller than a job's data is most likely more of it. */
        if (grows && is_a_finished_jobs_data(last, growth.group))
            break;
        if (grows)
            report(findings, &growth);
    }
    gh_site_groups_free(&groups);
}
