/* Finds resident memory that does no work (pinned, cold, or free and not released) and a large cache that
 * does not help. */
#include "cli/analysis/findings.h"

#include <inttypes.h>

#define MIN_WASTE_BYTES (8 * GH_MIB)
enum { MAX_SITES = 2, FEW_SAMPLES = 10 };

static bool reaches_share(uint64_t part, uint64_t whole, unsigned percent) {
    return (double)part * 100 >= (double)whole * percent;
}

static uint64_t allocated_so_far(const struct gh_snapshot *snapshot) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < snapshot->profile.site_count; i++)
        bytes += snapshot->profile.sites[i].is_mapping ? 0 : snapshot->profile.sites[i].allocated_bytes;
    return bytes;
}

/* Whether the part stayed about as large for that long around the view's moment, and the program allocated
 * at most `most_allocated` on either side of it. */
static bool lasts(const struct gh_view *view, enum gh_part part, uint64_t duration_ms,
                  uint64_t most_allocated) {
    const struct gh_timeline *timeline = &view->viewer->timeline;
    uint64_t now_ms = view->moment ? view->moment->time_ms : view->snapshot->uptime_ms;
    uint64_t from_ms = now_ms, to_ms = now_ms, now_bytes = view->snapshot->rss.parts[part];
    uint64_t allocated = allocated_so_far(view->snapshot);
    bool before_is_unbroken = false;
    for (size_t i = 0; i < timeline->history_count; i++) {
        const struct gh_history_point *point = &timeline->history[i];
        uint64_t bytes = point->parts[part];
        bool holds = reaches_share(GH_MIN(bytes, now_bytes), GH_MAX(bytes, now_bytes), 75) &&
                     GH_MAX(allocated, point->allocated_bytes) - GH_MIN(allocated, point->allocated_bytes) <=
                         most_allocated;
        if (point->time_ms > now_ms && !holds)
            break;
        if (point->time_ms > now_ms)
            to_ms = point->time_ms;
        else if (!holds || !before_is_unbroken)
            from_ms = holds ? point->time_ms : now_ms;
        before_is_unbroken = holds;
    }
    return to_ms - from_ms >= duration_ms;
}

/* ---- Pinned ---- */

/* A program that frees its whole heap passes through a state in which the last blocks pin the rest. */
static bool is_more_than_teardown(const struct gh_view *view) {
    enum { LASTING_MS = 500 };
    const struct gh_view_moment *moment = view->moment;
    if (!moment || moment->label || lasts(view, GH_PART_HEAP_PINNED, LASTING_MS, UINT64_MAX))
        return true;
    if (moment->is_exit)
        return reaches_share(view->snapshot->rss.parts[GH_PART_HEAP_PINNED], view->process->peak_bytes, 50);
    return moment->is_end;
}

static void report_pinning(struct gh_findings *findings, const struct gh_view *view,
                           const struct gh_site_group *group) {
    const struct gh_rss *rss = &view->snapshot->rss;
    uint64_t pinned_bytes = rss->parts[GH_PART_HEAP_PINNED];
    char *opening = gh_moment_opening(view);
    struct gh_finding finding = {
        .kind = "pinning_site",
        .evidence = xasprintf(
            "%s%s (%s of RSS) is free but cannot go back to the kernel, because live blocks are "
            "scattered over its pages.",
            opening, gh_size_words(pinned_bytes).text, gh_share_words(pinned_bytes, rss->total_bytes).text),
        .advice =
            xstrdup("Keep the survivors apart from the short-lived blocks of the same size: give them a "
                    "pool of their own, allocate them first, or copy them to new blocks once the rest are "
                    "freed. malloc_trim cannot help."),
        .bytes = pinned_bytes};
    if (group) {
        const struct gh_site *totals = &group->totals;
        char *name = gh_site_name(group->sites[0]);
        finding.bytes = GH_MIN(totals->pinned_bytes, pinned_bytes);
        finding.title = xasprintf("%s pins %s of free heap with %s of live blocks.", name,
                                  gh_size_words(finding.bytes).text, gh_size_words(totals->live_bytes).text);
        char *blocks = xasprintf(
            " This site has %s of about %s (%s).", gh_count_of_words(totals->live_blocks, "block").text,
            gh_size_words((totals->live_bytes + totals->live_blocks / 2) / GH_MAX(totals->live_blocks, 1U))
                .text,
            gh_count_of_words(totals->live_samples, "sample").text);
        finding.evidence = reconcat(finding.evidence, finding.evidence, blocks, NULL);
        free(blocks);
        free(name);
    } else {
        finding.title = xasprintf("Scattered live blocks pin %s of free heap, and no one site stands out.",
                                  gh_size_words(pinned_bytes).text);
    }
    uint64_t sample_bytes = view->snapshot->profile.sample_bytes;
    if ((!group || group->totals.live_samples < FEW_SAMPLES) &&
        (sample_bytes == 0 || sample_bytes > 16 * GH_KIB))
        finding.advice = reconcat(finding.advice, finding.advice,
                                  " To be sure of the site, take more samples: --sample-bytes 16k.", NULL);
    gh_findings_add(findings, gh_finding_at(view, group, GH_BY_PINNED, finding));
    free(opening);
}

void gh_find_pinning(struct gh_findings *findings, const struct gh_view *view) {
    const struct gh_rss *rss = &view->snapshot->rss;
    uint64_t pinned_bytes = gh_or_zero(rss->parts[GH_PART_HEAP_PINNED]);
    if (pinned_bytes < MIN_WASTE_BYTES || !reaches_share(pinned_bytes, rss->total_bytes, 25) ||
        !is_more_than_teardown(view))
        return;
    struct gh_site_groups groups = gh_group_sites(view, GH_BY_PINNED);
    size_t count = 0;
    while (count < GH_MIN(groups.count, (size_t)MAX_SITES) &&
           reaches_share(groups.items[count].totals.pinned_bytes, pinned_bytes, 20))
        report_pinning(findings, view, &groups.items[count++]);
    if (count == 0)
        report_pinning(findings, view, NULL);
    gh_site_groups_free(&groups);
}

/* ---- Cold ---- */

void gh_find_cold(struct gh_findings *findings, const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    struct gh_site_groups groups = gh_group_sites(view, GH_BY_COLD);
    size_t limit = findings->count + MAX_SITES;
    for (size_t i = 0; i < groups.count && findings->count < limit; i++) {
        const struct gh_site *totals = &groups.items[i].totals;
        if (totals->cold_bytes < MIN_WASTE_BYTES ||
            !reaches_share(totals->cold_bytes, totals->live_bytes, 50) ||
            !reaches_share(totals->cold_bytes, snapshot->rss.total_bytes, 10))
            continue;
        char *name = gh_site_name(groups.items[i].sites[0]), *opening = gh_moment_opening(view);
        gh_findings_add(
            findings,
            gh_finding_at(
                view, &groups.items[i], GH_BY_COLD,
                (struct gh_finding){
                    .kind = "cold_site",
                    .title = xasprintf("%s holds %s, of which %s was not touched in the last %s.", name,
                                       gh_size_words(totals->live_bytes).text,
                                       gh_share_words(totals->cold_bytes, totals->live_bytes).text,
                                       gh_duration_words(snapshot->profile.cold_idle_ms).text),
                    .evidence =
                        xasprintf("%s%s of its %s (%s) had been neither read nor written for that long.",
                                  opening, gh_size_words(totals->cold_bytes).text,
                                  gh_count_of_words(totals->live_blocks, "live block").text,
                                  gh_count_of_words(totals->live_samples, "sample").text),
                    .advice = xstrdup(
                        "If it is a cache, bound it or evict sooner; otherwise load it on demand or "
                        "free it after use. A longer --cold-after shows whether it is only used rarely."),
                    .bytes = totals->cold_bytes}));
        free(opening);
        free(name);
    }
    gh_site_groups_free(&groups);
}

/* ---- Release ---- */

static uint64_t times_skipped(const struct gh_heap_snapshot *heap, enum gh_skip_reason reason) {
    uint64_t count = 0;
    for (size_t i = 0; i < heap->class_count; i++)
        count += heap->classes[i].releases_skipped[reason];
    return count;
}

static uint64_t last_release_ms_ago(const struct gh_heap_snapshot *heap) {
    uint64_t ms_ago = GH_UNMEASURED;
    for (size_t i = 0; i < heap->class_count; i++)
        ms_ago = GH_MIN(ms_ago, heap->classes[i].last_release_ms_ago);
    return ms_ago;
}

/* Then it is not kept for the next round, but lies scattered, as with threads that have gone idle. */
static bool is_more_than_was_ever_live(const struct gh_view *view) {
    uint64_t most_bytes = 0;
    for (size_t i = 0; i < view->tick_count; i++)
        most_bytes = GH_MAX(most_bytes, gh_or_zero(view->ticks[i].rss.parts[GH_PART_HEAP_LIVE]));
    /* A recording that began later has not seen the rounds before it. */
    bool is_whole_life = view->snapshot->uptime_ms <= view->moment->time_ms + 500;
    return is_whole_life && gh_view_has_sites(view) &&
           most_bytes < view->snapshot->rss.parts[GH_PART_HEAP_RETAINED] / 8;
}

/* Pages that a program keeps between rounds come and go. One reading of a running process cannot show that,
 * so there it must be asleep with next to nothing live. */
static bool lies_idle(const struct gh_view *view) {
    enum { IDLE_MS = 5000 };
    const struct gh_snapshot *snapshot = view->snapshot;
    if (view->moment && is_more_than_was_ever_live(view))
        return true;
    if (!view->moment && view->viewer->timeline.history_count == 1)
        return snapshot->state == 'S' &&
               reaches_share(snapshot->rss.parts[GH_PART_HEAP_RETAINED], snapshot->rss.total_bytes, 75);
    /* A round may fall between two readings, but it shows in what was allocated. */
    return lasts(view, GH_PART_HEAP_RETAINED, IDLE_MS, snapshot->rss.parts[GH_PART_HEAP_RETAINED] / 2);
}

/* Why the free pages stay, or GH_SKIP_REASON_COUNT if that is as it should be. */
static enum gh_skip_reason reason_to_report(const struct gh_view *view, const char **advice) {
    const struct gh_heap_snapshot *heap = &view->snapshot->heap;
    const struct gh_rss *rss = &view->snapshot->rss;
    uint64_t retained_bytes = rss->parts[GH_PART_HEAP_RETAINED];
    if (heap->release_interval_ms < 0) {
        *advice =
            "Give release_to_os_interval_ms or M_DECAY_TIME a value of 0 or more, or call malloc_trim(0) "
            "after a large free.";
        return GH_SKIP_DISABLED;
    }
    if (times_skipped(heap, GH_SKIP_REFUSED) > 0) {
        *advice = "Look for mlockall or mlock in the program, and for a seccomp filter that denies madvise.";
        return GH_SKIP_REFUSED;
    }
    /* A program that cycles is meant to keep its free pages between rounds. */
    *advice =
        "The allowance shrinks only while the program calls the allocator. Call malloc_trim(0) before it "
        "goes idle, or lower release_to_os_interval_ms.";
    bool is_idle = retained_bytes >= 64 * GH_MIB && reaches_share(retained_bytes, rss->total_bytes, 50) &&
                   lies_idle(view);
    return is_idle ? GH_SKIP_WITHIN_ALLOWANCE : GH_SKIP_REASON_COUNT;
}

void gh_find_skipped_release(struct gh_findings *findings, const struct gh_view *view) {
    const struct gh_snapshot *snapshot = view->snapshot;
    uint64_t retained_bytes = gh_or_zero(snapshot->rss.parts[GH_PART_HEAP_RETAINED]);
    if (retained_bytes < MIN_WASTE_BYTES || !reaches_share(retained_bytes, snapshot->rss.total_bytes, 20))
        return;
    /* Then they are the pages that guarding hands from block to block, which no release takes. */
    if (retained_bytes > snapshot->heap.mapped_bytes)
        return;
    const char *advice;
    enum gh_skip_reason reason = reason_to_report(view, &advice);
    if (reason == GH_SKIP_REASON_COUNT)
        return;
    uint64_t ms_ago = last_release_ms_ago(&snapshot->heap);
    char *opening = gh_moment_opening(view);
    char *last = gh_is_measured(ms_ago)
                     ? xasprintf("The last release was %s earlier", gh_duration_words(ms_ago).text)
                     : xstrdup("Nothing was ever released");
    gh_findings_add(
        findings,
        gh_finding_at(view, NULL, GH_BY_LIVE,
                      (struct gh_finding){
                          .kind = "release_skipped",
                          .title = xasprintf("Release is being skipped: %s of free heap stays resident.",
                                             gh_size_words(retained_bytes).text),
                          .evidence = xasprintf(
                              "%s%s of RSS is whole free pages. Release was skipped %s as '%s': %s. %s.",
                              opening, gh_share_words(retained_bytes, snapshot->rss.total_bytes).text,
                              gh_count_of_words(times_skipped(&snapshot->heap, reason), "time").text,
                              gh_skip_reason_names[reason].name, gh_skip_reason_names[reason].meaning, last),
                          .advice = xstrdup(advice),
                          .bytes = retained_bytes}));
    free(last);
    free(opening);
}

/* ---- The large cache ---- */

/* The site that allocated the most in large blocks, if that is a good part of them all. */
static const struct gh_view_site *site_of_large_blocks(const struct gh_view *view) {
    struct gh_site_groups groups = gh_group_sites(view, GH_BY_ALLOCATED);
    const struct gh_view_site *site = NULL;
    for (size_t i = 0; i < groups.count && !site; i++) {
        const struct gh_site *totals = &groups.items[i].totals;
        if (!totals->is_mapping &&
            totals->allocated_bytes / GH_MAX(totals->allocated_blocks, 1U) >=
                GH_RUN_MAX_UNITS * GH_UNIT_BYTES / 2 &&
            reaches_share(totals->allocated_bytes, view->snapshot->heap.large.allocated_bytes, 20))
            site = groups.items[i].sites[0];
    }
    gh_site_groups_free(&groups);
    return site;
}

static char *advice_for_cache(const struct gh_large_snapshot *large, enum gh_unmap_reason reason) {
    if (reason == GH_UNMAP_ENTRY_TOO_LARGE)
        return xasprintf(
            "Reuse the buffer, or raise mallopt(M_CACHE_SIZE_MAX, bytes) from %s to at least %s.",
            gh_size_words(large->cache_max_entry_bytes).text, gh_size_words(large->largest_bytes).text);
    return xasprintf(
        "Reuse the buffers, use fewer different sizes, or raise mallopt(M_CACHE_COUNT_MAX, count) from "
        "%" PRIu64 " (the most is %d).",
        large->cache_max_count, GH_CACHE_CAPACITY);
}

void gh_find_thrashing(struct gh_findings *findings, const struct gh_view *view) {
    enum { MIN_UNMAPS = 50, MIN_TURNOVER = 3 };
    const struct gh_large_snapshot *large = &view->snapshot->heap.large;
    /* Blocks that were all live at once and then freed had to be unmapped; no cache would have helped. */
    bool turns_over = large->allocations / MIN_TURNOVER >= large->most_live_blocks;
    if (large->unmaps_total < MIN_UNMAPS || !reaches_share(large->unmaps_total, large->allocations, 50) ||
        !turns_over)
        return;
    enum gh_unmap_reason reason = 0;
    for (enum gh_unmap_reason other = 0; other < GH_UNMAP_REASON_COUNT; other++)
        reason = large->unmaps[other] > large->unmaps[reason] ? other : reason;
    const struct gh_view_site *site = site_of_large_blocks(view);
    char *name = site ? gh_site_name(site) : NULL;
    gh_findings_add(
        findings,
        gh_finding_at(
            view, site ? &(struct gh_site_group){.sites = &site, .site_count = 1} : NULL, GH_BY_ALLOCATED,
            (struct gh_finding){
                .kind = "large_cache_thrashing",
                .title = xasprintf("The large cache is thrashing: %s were mapped and unmapped again%s%s.",
                                   gh_count_of_words(large->unmaps_total, "block").text,
                                   name ? ", most for " : "", name ? name : ""),
                .evidence = xasprintf(
                    "The cache served %" PRIu64 " of %s, so each of the rest cost system calls and fresh "
                    "page faults. %s of the unmaps were '%s': %s.",
                    large->cache_hits, gh_count_of_words(large->allocations, "large allocation").text,
                    gh_share_words(large->unmaps[reason], large->unmaps_total).text,
                    gh_unmap_reason_names[reason].name, gh_unmap_reason_names[reason].meaning),
                .advice = advice_for_cache(large, reason)}));
    free(name);
}
