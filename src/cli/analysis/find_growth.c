/* Finds the stacks and the parts of RSS that keep growing. shape.h judges each curve; this file makes the
 * curves, sets aside what a batch job builds, and finds the words. */
#include "cli/analysis/findings.h"
#include "cli/analysis/mapping_growth.h"

#include <math.h>

enum { MOST_SITE_FINDINGS = 5, START_SLACK_MS = 500 };
#define LEAST_SITE_BYTES GH_MIB
#define WARM_UP_BYTES (16 * GH_MIB)
_Static_assert(GH_CURVE_POINTS >= GH_HISTORY_POINTS + 1, "a curve has room for the start too");

/* The history of one process as a curve without its bytes. */
struct past {
    const struct gh_view *last;
    struct gh_timeline *timeline;
    struct gh_history_point start;
    const struct gh_history_point *points[GH_CURVE_POINTS];
    struct gh_curve curve;
};

static void add_point(struct past *past, const struct gh_history_point *point) {
    struct gh_curve *curve = &past->curve;
    if (curve->count > 0 && point->time_ms <= past->points[curve->count - 1]->time_ms)
        curve->count--;
    past->points[curve->count] = point;
    curve->points[curve->count++] = (struct gh_curve_point){
        .time_ms = (double)point->time_ms,
        .allocated_bytes = (double)point->allocated_bytes,
        .busy_ms = (double)gh_or_zero(point->busy_ms),
        .untouched_bytes = (double)point->parts[GH_PART_HEAP_LIVE] - (double)point->heap_bytes};
}

static void recall(struct past *past, const struct gh_view *last) {
    struct gh_timeline *timeline = &last->viewer->timeline;
    const struct gh_history_point *first = &timeline->history[0];
    *past = (struct past){.last = last,
                          .timeline = timeline,
                          .start = {.time_ms = gh_minus_or_zero(first->time_ms, first->uptime_ms),
                                    .moment_index = first->moment_index},
                          .curve = {.has_ended = last->process->ending != GH_ENDING_RUNNING,
                                    .has_clients = last->process->had_socket}};
    /* A program that started during the recording held nothing then. */
    if (last->moment && !last->snapshot->is_forked && first->uptime_ms <= first->time_ms + START_SLACK_MS)
        add_point(past, &past->start);
    for (size_t i = 0; i < timeline->history_count; i++)
        add_point(past, &timeline->history[i]);
}

/* A job hardly ever sleeps. Waiting for a CPU counts as busy, so on a loaded machine even a server is busy
 * for most of the time. A job may dismiss its workers with a signal. An old recording does not say how busy.
 */
static bool is_a_batch_job(const struct gh_view *last, double busy_share) {
    const struct gh_view_process *process = last->process;
    bool was_dismissed =
        process->ending == GH_ENDING_SIGNAL && !process->is_root && !gh_is_crash(process->status);
    bool finished = !process->oom_killed &&
                    (process->ending == GH_ENDING_EXIT || process->ending == GH_ENDING_GONE || was_dismissed);
    return finished && !process->had_socket &&
           (busy_share >= 0.9 || !gh_is_measured(last->snapshot->busy_ms));
}

bool gh_is_a_batch_job(const struct gh_view *view) {
    return is_a_batch_job(view, (double)gh_or_zero(view->snapshot->busy_ms) /
                                    (double)GH_MAX(view->snapshot->uptime_ms, 1U));
}

static const char as_a_jobs_data[] = "That is taken for a batch job's data, since the process worked flat "
                                     "out, had no socket and ended by itself. "
                                     "If it is meant to run on, this is a leak.";
static const char as_warming_up[] =
    "A garbage collector takes as much to warm up; record for longer to tell.";

/* Takes over `subject`. */
static void set_aside(const struct past *past, const struct gh_growth *growth, char *subject,
                      const char *why) {
    uint64_t bytes = (uint64_t)(growth->last_bytes - growth->first_bytes);
    char *note = xasprintf("%s grew by %s in pid %d. %s", subject, gh_size_words(bytes).text,
                           past->last->process->pid, why);
    gh_keep_larger(&past->timeline->set_aside, &(struct gh_set_aside){note, bytes});
    free(note);
    free(subject);
}

/* ---- Words ---- */

char *gh_growth_title(const char *subject, double bytes_per_ms, uint64_t held_bytes) {
    double bytes_per_second = 1000 * bytes_per_ms;
    bool is_slow = bytes_per_second < 100 * 1024;
    return xasprintf("%s keeps growing: it holds %s, and gains %s %s.", subject,
                     gh_size_words(held_bytes).text,
                     gh_size_words((uint64_t)(bytes_per_second * (is_slow ? 3600 : 1))).text,
                     is_slow ? "an hour" : "a second");
}

char *gh_growth_evidence(const struct gh_curve *curve, const struct gh_growth *growth) {
    const struct gh_curve_point *last = &curve->points[curve->count - 1];
    bool is_rising = !growth->is_in_steps && last->bytes > last[-1].bytes;
    const char *end = is_rising ? ", and was still rising at the last reading" : "";
    if (growth->stopped_with_the_work)
        end = ", and stopped only when the process went idle";
    else if (growth->was_freed_at_the_end)
        end = ", and was freed only at the end";
    return xasprintf("It rose %s from %s at %s to %s at %s%s.", growth->is_in_steps ? "in steps" : "steadily",
                     gh_size_words((uint64_t)growth->first_bytes).text,
                     gh_duration_words((uint64_t)curve->points[growth->from].time_ms).text,
                     gh_size_words((uint64_t)growth->last_bytes).text,
                     gh_duration_words((uint64_t)curve->points[growth->to].time_ms).text, end);
}

/* An estimate may be more than the whole heap, which is exact. */
static double within_the_heap(const struct past *past, const struct gh_curve *curve, size_t at,
                              double bytes) {
    bool is_bound = curve->sample_bytes > 0 && !past->points[at]->is_unsteady;
    return is_bound ? GH_MIN(bytes, (double)past->points[at]->parts[GH_PART_HEAP_LIVE]) : bytes;
}

/* Takes over `subject`. The finding is of the moment at which the growth was last seen. */
static struct gh_trend *add_trend(const struct past *past, const struct gh_curve *curve,
                                  const struct gh_growth *estimate, const char *kind, char *subject,
                                  const char *advice) {
    struct gh_timeline *timeline = past->timeline;
    struct gh_growth bounded = *estimate, *growth = &bounded;
    growth->last_bytes = within_the_heap(past, curve, growth->to, estimate->last_bytes);
    growth->first_bytes *= growth->last_bytes / GH_MAX(estimate->last_bytes, 1);
    double gained = growth->last_bytes - growth->first_bytes;
    struct gh_trend *trend = GH_APPEND(timeline->trends, timeline->trend_count, timeline->trend_capacity);
    *trend = (struct gh_trend){
        .first_bytes = (uint64_t)growth->first_bytes,
        .bytes_per_ms = gained / (curve->points[growth->to].time_ms - curve->points[growth->from].time_ms)};
    trend->subject = subject;
    uint64_t held_bytes = (uint64_t)within_the_heap(past, curve, growth->to, curve->points[growth->to].bytes);
    trend->last_point = growth->to;
    trend->held_bytes = held_bytes;
    trend->finding =
        gh_finding_at(past->last, NULL, GH_BY_LIVE,
                      (struct gh_finding){.kind = kind,
                                          .title = gh_growth_title(subject, trend->bytes_per_ms, held_bytes),
                                          .evidence = gh_growth_evidence(curve, growth),
                                          .advice = xstrdup(advice),
                                          .bytes = (uint64_t)gained});
    if (past->last->moment) {
        const struct gh_view_moment *moment = &timeline->moments[past->points[growth->to]->moment_index];
        trend->finding.moment_id = moment->id;
        trend->finding.time_ms = moment->time_ms;
    }
    return trend;
}

struct gh_finding gh_growth_at(const struct gh_trend *trend, const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    uint64_t held_bytes = 0, mapped_bytes = 0;
    for (size_t i = 0; i < trend->finding.site_count; i++) {
        if (trend->finding.site_ids[i] >= snapshot->profile.site_count)
            continue;
        const struct gh_site *site = &snapshot->profile.sites[trend->finding.site_ids[i]];
        held_bytes += site->is_mapping ? 0 : site->live_bytes;
        mapped_bytes += site->is_mapping ? gh_site_held_bytes(site) : 0;
    }
    if (trend->finding.site_count == 0)
        held_bytes =
            trend->part == GH_PART_HEAP_LIVE ? snapshot->heap.live_bytes : snapshot->rss.parts[trend->part];
    else
        held_bytes = GH_MIN(held_bytes, snapshot->heap.live_bytes) + mapped_bytes;
    struct gh_finding finding = gh_finding_at(view, NULL, GH_BY_LIVE, gh_finding_copy(&trend->finding));
    free(finding.title);
    finding.title = gh_growth_title(trend->subject, trend->bytes_per_ms, held_bytes);
    finding.bytes = gh_minus_or_zero(gh_or_zero(held_bytes), trend->first_bytes);
    return finding;
}

/* The resident heap follows the tops of a collector's saw, wherever in a tooth it is read. */
static bool live_heap_grows(const struct past *past, const struct gh_curve *live, struct gh_growth *growth) {
    struct gh_curve resident = *live;
    for (size_t i = 0; i < resident.count; i++)
        resident.points[i].bytes = (double)past->points[i]->heap_bytes;
    return gh_curve_grows(live, growth) &&
           (!growth->saws || gh_curve_grows(&resident, &(struct gh_growth){0}));
}

/* ---- Sites ---- */

static uint64_t live_bytes_at(const struct gh_history_point *point, const struct gh_view_site *site) {
    return site->totals.id < point->site_count ? point->live_bytes[site->totals.id] : 0;
}

/* The point after the first quarter, which may have start-up in it too. */
static size_t past_the_start(const struct gh_growth *growth) {
    return growth->from + (growth->to - growth->from + 3) / 4;
}

/* The samples of a full cache drift, while the exact figure for the whole heap stays where it is. */
static bool is_drift(const struct past *past, const struct gh_curve *curve, const struct gh_growth *growth) {
    double gained = growth->last_bytes - growth->first_bytes;
    double heap_gained = (double)past->points[growth->to]->parts[GH_PART_HEAP_LIVE] -
                         (double)past->points[growth->from]->parts[GH_PART_HEAP_LIVE];
    bool is_exact = !past->points[growth->from]->is_unsteady && !past->points[growth->to]->is_unsteady;
    return is_exact && curve->sample_bytes > 0 && gained < growth->first_bytes * 2 &&
           heap_gained < gained / 4;
}

/* The samples of a site that frees blocks wander. The heap's exact curve is truer where it is that site's:
 * the site is most of the heap, or made most of its rise while nothing else made it fall. */
static bool is_overruled(const struct past *past, const struct gh_curve *curve,
                         const struct gh_growth *growth) {
    if (curve->sample_bytes == 0 || curve->freed_bytes < growth->last_bytes / 8)
        return false;
    struct gh_curve heap = past->curve;
    heap.least_bytes = curve->least_bytes;
    size_t early = past_the_start(growth);
    double fallen = 0, gained = growth->last_bytes - curve->points[early].bytes;
    for (size_t i = 0; i < heap.count; i++) {
        if (past->points[i]->is_unsteady)
            return false;
        heap.points[i].bytes = (double)past->points[i]->parts[GH_PART_HEAP_LIVE];
        if (i > early && i <= growth->to)
            fallen += GH_MAX(heap.points[i - 1].bytes - heap.points[i].bytes, 0);
    }
    double heap_bytes = heap.points[growth->to].bytes;
    bool is_the_sites = growth->last_bytes >= heap_bytes / 2 ||
                        (gained >= (heap_bytes - heap.points[early].bytes) / 2 && fallen < gained / 10);
    return is_the_sites && !live_heap_grows(past, &heap, &(struct gh_growth){0});
}

static bool sites_grow(const struct past *past, const struct gh_site_group *group, struct gh_curve *curve,
                       struct gh_growth *growth) {
    *curve = past->curve;
    curve->least_bytes = LEAST_SITE_BYTES;
    curve->sample_bytes = (double)past->last->snapshot->profile.sample_bytes;
    double highest_bytes = 0, allocated_bytes = 0, blocks = 0, samples = 0;
    for (size_t at = 0; at < curve->count; at++) {
        for (size_t i = 0; i < group->site_count; i++)
            curve->points[at].bytes += (double)live_bytes_at(past->points[at], group->sites[i]);
        highest_bytes = GH_MAX(highest_bytes, curve->points[at].bytes);
    }
    for (size_t i = 0; i < group->site_count; i++) {
        allocated_bytes += (double)group->sites[i]->totals.allocated_bytes;
        blocks += (double)group->sites[i]->totals.allocated_blocks;
        samples += (double)group->sites[i]->totals.allocated_samples;
    }
    curve->freed_bytes = GH_MAX(allocated_bytes - highest_bytes, 0);
    /* Large blocks are nearly all sampled. */
    curve->sample_bytes *= blocks > samples ? 1 - samples / blocks : 0;
    return highest_bytes >= LEAST_SITE_BYTES && gh_curve_grows(curve, growth) &&
           !is_drift(past, curve, growth) && !is_overruled(past, curve, growth);
}

static int most_live_first(const void *left, const void *right, void *point) {
    uint64_t a = live_bytes_at(point, *(const struct gh_view_site *const *)left);
    uint64_t b = live_bytes_at(point, *(const struct gh_view_site *const *)right);
    return (a < b) - (a > b);
}

/* One line may also have loaded something once, or feed a bounded cache. Those stacks gain nothing later on.
 */
static void keep_stacks_that_grew(const struct past *past, struct gh_site_group *group,
                                  const struct gh_growth *growth) {
    const struct gh_history_point *early = past->points[past_the_start(growth)],
                                  *last = past->points[growth->to];
    double sample_bytes = (double)past->last->snapshot->profile.sample_bytes;
    double group_held = 0, group_gained = 0;
    for (size_t i = 0; i < group->site_count; i++) {
        group_held += (double)live_bytes_at(last, group->sites[i]);
        group_gained +=
            (double)live_bytes_at(last, group->sites[i]) - (double)live_bytes_at(early, group->sites[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < group->site_count; i++) {
        const struct gh_view_site *site = group->sites[i];
        double held = (double)live_bytes_at(last, site), gained = held - (double)live_bytes_at(early, site);
        if (gained > 0 && gained >= GH_MIN(held * group_gained / GH_MAX(group_held, 1) * 0.75,
                                           2 * sqrt(held * sample_bytes)))
            group->sites[kept++] = site;
    }
    group->site_count = kept;
    qsort_r((void *)group->sites, kept, sizeof(void *), most_live_first, (void *)last);
}

/* A job frees its data when it is done, builds it by many paths, or allocates little else. Its leak does not.
 */
static bool is_a_jobs_data(const struct past *past, const struct gh_site_group *group,
                           const struct gh_growth *growth) {
    enum { MOST_STACKS_OF_A_LEAK = 8 };
    const struct gh_history_point *from = past->points[growth->from], *to = past->points[growth->to];
    double by_few_stacks = 0;
    for (size_t i = 0; i < GH_MIN(group->site_count, (size_t)MOST_STACKS_OF_A_LEAK); i++)
        by_few_stacks += (double)live_bytes_at(to, group->sites[i]);
    bool keeps_most = gh_is_measured(to->busy_ms) &&
                      gh_minus_or_zero(to->parts[GH_PART_HEAP_LIVE], from->parts[GH_PART_HEAP_LIVE]) * 3 >=
                          to->allocated_bytes - from->allocated_bytes;
    return is_a_batch_job(past->last, growth->busy_share) &&
           (growth->was_freed_at_the_end || by_few_stacks < growth->last_bytes * 0.75 || keeps_most);
}

/* Gives the bytes that its findings gained, and the point at which the first of them began. */
static uint64_t find_growing_sites(const struct past *past, size_t *since) {
    /* By what they allocated, since they may hold nothing any more. */
    struct gh_site_groups groups = gh_group_sites(past->last, GH_BY_ALLOCATED);
    struct gh_timeline *timeline = past->timeline;
    size_t before = timeline->trend_count;
    uint64_t gained_bytes = 0, jobs_bytes = 0;
    for (struct gh_site_group *group = groups.items;
         group < groups.items + groups.count && group->totals.allocated_bytes >= LEAST_SITE_BYTES; group++) {
        struct gh_curve curve;
        struct gh_growth growth;
        if (group->totals.is_mapping || !sites_grow(past, group, &curve, &growth))
            continue;
        keep_stacks_that_grew(past, group, &growth);
        if (!sites_grow(past, group, &curve, &growth))
            continue;
        if (is_a_jobs_data(past, group, &growth)) {
            jobs_bytes = GH_MAX(jobs_bytes, (uint64_t)(growth.last_bytes - growth.first_bytes));
            set_aside(past, &growth, gh_site_name(group->sites[0]), as_a_jobs_data);
            continue;
        }
        struct gh_trend *trend =
            add_trend(past, &curve, &growth, "growing_site", gh_site_name(group->sites[0]),
                      "Follow these blocks to where they should be freed: look for a path that returns "
                      "early, or a cache, list or "
                      "queue with no bound. If the program is still loading its data, record it for longer.");
        trend->is_of_blocks = true;
        struct gh_finding *finding = &trend->finding;
        finding->site_ids = xcalloc(group->site_count, sizeof *finding->site_ids);
        for (; finding->site_count < group->site_count; finding->site_count++)
            finding->site_ids[finding->site_count] = group->sites[finding->site_count]->totals.id;
        *since = gained_bytes ? GH_MIN(*since, growth.from) : growth.from;
        gained_bytes += finding->bytes;
    }
    gh_site_groups_free(&groups);
    /* The smallest go if they are too many. What is smaller than a job's data is most likely more of it. */
    while (timeline->trend_count > before) {
        struct gh_trend *smallest = &timeline->trends[before];
        for (size_t i = before; i < timeline->trend_count; i++)
            smallest =
                timeline->trends[i].finding.bytes < smallest->finding.bytes ? &timeline->trends[i] : smallest;
        if (timeline->trend_count - before <= MOST_SITE_FINDINGS && smallest->finding.bytes >= jobs_bytes)
            break;
        gh_finding_clear(&smallest->finding);
        free(smallest->subject);
        *smallest = timeline->trends[--timeline->trend_count];
    }
    return gained_bytes;
}

/* ---- Parts ---- */

static const struct {
    uint64_t least_mebibytes; /* above what the part moves by in a healthy program */
    const char *subject, *advice;
} part_rules[GH_PART_COUNT] = {
    [GH_PART_HEAP_LIVE] = {4, "The live heap",
                           "No one site explains most of it. Compare an early and a late moment with "
                           "`glassheap diff`, and take more samples: --sample-bytes 16k."},
    [GH_PART_HEAP_PINNED] = {16, "Pinned free heap",
                             "Blocks that live long are scattered among blocks that do "
                             "not; the table of sites by pinned bytes names them."},
    [GH_PART_HEAP_RETAINED] =
        {32, "Retained free heap",
         "Call malloc_trim(0) now and then; the table of size classes says why release is skipped."},
    [GH_PART_HEAP_METADATA] = {8, "The heap's metadata", "Look for threads that start and never end."},
    [GH_PART_PROFILER] =
        {8, "The profiler's memory",
         "The program allocates by ever new stacks; take fewer samples with a larger --sample-bytes."},
    [GH_PART_STACKS] = {8, "The memory of thread stacks",
                        "Look for threads that start and never end, or for recursion that gets ever deeper."},
    [GH_PART_FILES] = {8, "The memory of mapped files",
                       "The report lists them: look for files that are mapped and never unmapped."},
    [GH_PART_SHARED] = {8, "Shared memory",
                        "The report lists it: look for segments that are attached and never detached."},
    [GH_PART_OTHER_ANONYMOUS] =
        {8, "Memory that the program maps itself",
         "This is not malloc's, and no one caller of mmap stands out. The report lists it "
         "by mapping: look for threads that are never joined, or at the heap of an "
         "interpreter or a garbage collector."},
};

/* Only threads make metadata grow by itself. The rest of it follows the heap, which has its own findings, or
 * has a bound: the records of freed guarded blocks may take minutes to reach theirs. */
static bool threads_grow(const struct past *past, struct gh_curve curve) {
    const double most_bytes_each = 256 * GH_KIB;
    struct gh_growth growth;
    for (size_t i = 0; i < curve.count; i++)
        curve.points[i].bytes = (double)past->points[i]->heap_threads * most_bytes_each;
    return gh_curve_grows(&curve, &growth);
}

static bool part_grows(const struct past *past, enum gh_part part, struct gh_curve *curve,
                       struct gh_growth *growth) {
    *curve = past->curve;
    curve->least_bytes = (double)GH_MAX(part_rules[part].least_mebibytes * GH_MIB,
                                        gh_or_zero(past->last->process->peak_bytes) / 100);
    for (size_t i = 0; i < curve->count; i++)
        curve->points[i].bytes = (double)past->points[i]->parts[part];
    if (part == GH_PART_HEAP_LIVE)
        return live_heap_grows(past, curve, growth);
    if (!gh_curve_grows(curve, growth))
        return false;
    if (part == GH_PART_HEAP_METADATA)
        return threads_grow(past, *curve);
    /* A fixed segment or file that is touched bit by bit is a bounded cache. */
    size_t early = growth->from + 1;
    uint64_t mapped_bytes = gh_minus_or_zero(past->points[growth->to]->backed_mapped_bytes,
                                             past->points[early]->backed_mapped_bytes);
    return (part != GH_PART_FILES && part != GH_PART_SHARED) ||
           (double)mapped_bytes > (growth->last_bytes - curve->points[early].bytes) / 2;
}

/* Names the sites of mappings behind a part that grows. Gives what they gained while it did. */
static double name_growing_mappings(const struct past *past, enum gh_part part,
                                    const struct gh_growth *growth, struct gh_mapping_growers *growers) {
    double named_bytes = 0;
    for (struct gh_mapping_grower grower;
         gh_next_mapping_grower(growers, &past->curve, past->points, part, growth, &grower);) {
        named_bytes += grower.gained_bytes;
        if (!grower.subject || gh_join_mapping_grower(past->timeline, &grower))
            continue;
        struct gh_trend *trend =
            add_trend(past, &grower.curve, &grower.growth, "growing_site", grower.subject, grower.advice);
        trend->finding.site_ids = grower.site_ids;
        trend->finding.site_count = grower.site_count;
    }
    return named_bytes;
}

void gh_find_growth(const struct gh_view *last) {
    struct past past;
    recall(&past, last);
    size_t since = 0;
    uint64_t explained_bytes = gh_view_has_sites(last) ? find_growing_sites(&past, &since) : 0;
    bool has_set_a_site_aside = past.timeline->set_aside.note != NULL;
    struct gh_mapping_growers growers = gh_mapping_growers_of(last);
    for (enum gh_part part = 0; part < GH_PART_COUNT; part++) {
        struct gh_curve curve;
        struct gh_growth growth;
        if (!part_rules[part].subject || !part_grows(&past, part, &curve, &growth))
            continue;
        bool is_a_jobs = is_a_batch_job(last, growth.busy_share);
        if (is_a_jobs ||
            (part == GH_PART_OTHER_ANONYMOUS && growth.last_bytes - growth.first_bytes < WARM_UP_BYTES)) {
            if (!has_set_a_site_aside)
                set_aside(&past, &growth, xstrdup(part_rules[part].subject),
                          is_a_jobs ? as_a_jobs_data : as_warming_up);
            continue;
        }
        /* The heap's other parts and the profiler grow along with a leak. What came before it is start-up. */
        double gained = growth.last_bytes - GH_MAX(growth.first_bytes, since ? curve.points[since].bytes : 0);
        bool has_mappings =
            part == GH_PART_FILES || part == GH_PART_SHARED || part == GH_PART_OTHER_ANONYMOUS;
        if (gained > (double)explained_bytes * (part == GH_PART_HEAP_LIVE ? 2 : 0.5) &&
            (!has_mappings || name_growing_mappings(&past, part, &growth, &growers) < gained / 2)) {
            struct gh_trend *trend = add_trend(&past, &curve, &growth, "growing_part",
                                               xstrdup(part_rules[part].subject), part_rules[part].advice);
            trend->part = part;
            trend->is_of_blocks = part == GH_PART_HEAP_LIVE;
            explained_bytes = part == GH_PART_HEAP_LIVE ? (uint64_t)gained : explained_bytes;
        }
    }
    gh_mapping_growers_free(&growers);
}

bool gh_is_too_soon_to_tell(const struct gh_view *view) {
    enum { SHORTEST_MS = 1000, LONG_ENOUGH_MS = 10000 };
    const struct gh_timeline *timeline = &view->viewer->timeline;
    if (view->tick_count < 3 || timeline->history_count == 0)
        return false;
    const struct gh_tick *first = view->ticks, *last = &view->ticks[view->tick_count - 1];
    const struct gh_history_point *point = &timeline->history[timeline->history_count - 1];
    uint64_t span_ms = last->time_ms - first->time_ms;
    if (span_ms >= LONG_ENOUGH_MS || (span_ms < SHORTEST_MS && view->process->ending != GH_ENDING_RUNNING) ||
        is_a_batch_job(view, (double)gh_or_zero(point->busy_ms) / (double)GH_MAX(point->uptime_ms, 1U)))
        return false;
    /* Higher in each of the last two quarters than in all the time before. */
    uint64_t highest_bytes[4] = {0};
    for (const struct gh_tick *tick = first; tick <= last; tick++)
        for (uint64_t quarter = (tick->time_ms - first->time_ms) * 4 / (span_ms + 1); quarter < 4; quarter++)
            highest_bytes[quarter] = GH_MAX(highest_bytes[quarter], tick->rss.total_bytes);
    return highest_bytes[2] > highest_bytes[1] && highest_bytes[3] > highest_bytes[2] &&
           highest_bytes[3] >= highest_bytes[1] + GH_MIB;
}
