/* The size classes with their release history, and the large blocks with their cache. */
#include "cli/outputs/report/text.h"

#include <inttypes.h>

static uint64_t weight_of(const struct gh_class_snapshot *class) {
    return gh_or_zero(gh_is_measured(class->resident_bytes) ? class->resident_bytes : class->live_bytes);
}

static int most_resident_first(const void *left, const void *right) {
    const struct gh_class_snapshot *a = left, *b = right;
    uint64_t a_bytes = weight_of(a), b_bytes = weight_of(b);
    if (a_bytes != b_bytes)
        return a_bytes > b_bytes ? -1 : 1;
    return (a->size_bytes > b->size_bytes) - (a->size_bytes < b->size_bytes);
}

static void print_class(FILE *out, const struct gh_class_snapshot *class, bool reasons_seen[]) {
    char size[24] = "runs", last[64] = "never";
    if (!class->is_runs)
        snprintf(size, sizeof size, "%" PRIu64, class->size_bytes);
    if (gh_is_measured(class->last_release_ms_ago))
        snprintf(last, sizeof last, "%.12s, %.16s ago", gh_size_words(class->last_released_bytes).text,
                 gh_duration_words(class->last_release_ms_ago).text);
    else if (gh_or_zero(class->last_released_bytes))
        snprintf(last, sizeof last, "%s", gh_size_words(class->last_released_bytes).text);
    int pad = 22 - (int)strlen(last);
    fprintf(out, "  %6s %7s %9s %9s %9s %8s  %s", size, gh_count_words(class->live_blocks).text,
            gh_size_words(class->resident_bytes).text, gh_size_words(class->pinned_bytes).text,
            gh_size_words(class->retained_bytes).text, gh_count_words(class->releases_attempted).text, last);
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++) {
        if (class->releases_skipped[reason] == 0)
            continue;
        fprintf(out, "%*s %s %s", GH_MAX(pad, 0), "", gh_skip_reason_names[reason].name,
                gh_count_words(class->releases_skipped[reason]).text);
        pad = 1;
        reasons_seen[reason] = true;
    }
    fputc('\n', out);
}

void gh_print_classes(FILE *out, const struct gh_heap_snapshot *heap, size_t limit) {
    struct gh_class_snapshot classes[GH_CLASS_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < heap->class_count; i++)
        if (heap->classes[i].popped)
            classes[count++] = heap->classes[i];
    if (count == 0)
        return;
    qsort(classes, count, sizeof *classes, most_resident_first);
    const char *kind = gh_is_measured(classes[0].resident_bytes) || !gh_is_measured(classes[0].live_bytes)
                           ? "resident"
                           : "live";
    fprintf(out, "\nSize classes by %s bytes (%s in %s)\n", kind, gh_size_words(heap->live_bytes).text,
            gh_count_of_words(heap->live_blocks, "live block").text);
    fprintf(out, "  %6s %7s %9s %9s %9s %8s  %-22s %s\n", "slot", "blocks", "resident", "pinned", "retained",
            "attempts", "last release", "releases skipped");
    bool reasons_seen[GH_SKIP_REASON_COUNT] = {0};
    uint64_t rest_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (i < limit)
            print_class(out, &classes[i], reasons_seen);
        else
            rest_bytes += weight_of(&classes[i]);
    }
    if (count > limit)
        fprintf(out, "  and %zu more, with %s %s; --json has them all\n", count - limit,
                gh_size_words(rest_bytes).text, kind);
    for (size_t reason = 0; reason < GH_SKIP_REASON_COUNT; reason++)
        if (reasons_seen[reason])
            fprintf(out, "  %s: %s\n", gh_skip_reason_names[reason].name,
                    gh_skip_reason_names[reason].meaning);
}

void gh_print_large_blocks(FILE *out, const struct gh_large_snapshot *large) {
    if (large->allocations == 0)
        return;
    uint64_t cached_bytes = 0;
    for (size_t i = 0; i < large->cache_count; i++)
        cached_bytes += large->cache[i].released ? 0 : large->cache[i].bytes;
    fputs("\nLarge blocks\n", out);
    fprintf(out, "  live     %s in %s, of %" PRIu64 " allocated\n", gh_size_words(large->live_bytes).text,
            gh_count_of_words(large->live_blocks, "block").text, large->allocations);
    fprintf(out,
            "  cache    %" PRIu64 " of %" PRIu64 " look-ups hit; %zu of %" PRIu64
            " entries in use, %s not released\n",
            large->cache_hits, large->cache_lookups, large->cache_count, large->cache_max_count,
            gh_size_words(cached_bytes).text);
    fprintf(out, "  unmaps   %" PRIu64 "\n", large->unmaps_total);
    for (size_t reason = 0; reason < GH_UNMAP_REASON_COUNT; reason++)
        if (large->unmaps[reason])
            fprintf(out, "           %" PRIu64 " %s: %s\n", large->unmaps[reason],
                    gh_unmap_reason_names[reason].name, gh_unmap_reason_names[reason].meaning);
}
