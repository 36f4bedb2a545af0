#include "cli/analysis/diff.h"

#include "cli/analysis/groups.h"
#include "cli/common/memory.h"
#include "cli/common/words.h"

#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <stdio.h>

static htab_t build_ids_of(const struct gh_view *view) {
    htab_t ids = htab_create(64, htab_hash_string, htab_eq_string, NULL);
    for (size_t i = 0; i < view->site_count; i++)
        for (size_t at = 0; at < view->sites[i].frame_count; at++) {
            const struct gh_frame *frame = view->sites[i].frames[at];
            if (!frame->function && frame->build_id)
                *htab_find_slot(ids, frame->build_id, INSERT) = (void *)frame->build_id;
        }
    return ids;
}

/* An address identifies a frame without a name only if the other side ran the same build. */
static char *stack_key(const struct gh_frame *const *frames, size_t count, bool is_mapping,
                       htab_t other_build_ids) {
    char *key = NULL;
    size_t length;
    FILE *stream = open_memstream(&key, &length);
    if (!stream)
        xmalloc_failed(0);
    fputc(is_mapping ? 'm' : 'h', stream);
    for (const struct gh_frame *const *at = frames; at < frames + count; at++) {
        const struct gh_frame *frame = *at;
        char *name = frame->function && frame->language ? gh_frame_key(frame) : NULL;
        if (frame->function)
            fputs(name ? name : frame->function, stream);
        else if (frame->build_id && htab_find(other_build_ids, frame->build_id))
            fprintf(stream, "%s+%" PRIx64, frame->build_id, frame->address);
        free(name);
        fputc('\n', stream);
    }
    if (fclose(stream) != 0)
        xmalloc_failed(0);
    return key;
}

/* A site that one side lacks has none of what that side measured. */
static struct gh_site absent_from(const struct gh_view *view) {
    bool has_resident = view->site_count == 0;
    for (size_t i = 0; i < view->site_count; i++)
        has_resident |= gh_is_measured(view->sites[i].totals.resident_bytes);
    return (struct gh_site){
        .resident_bytes = has_resident ? 0 : GH_UNMEASURED,
        .pss_bytes = GH_UNMEASURED,
        .lost_bytes = gh_is_measured(gh_view_lost_bytes(view)) ? 0 : GH_UNMEASURED,
        .pinned_bytes = gh_is_measured(view->snapshot->rss.parts[GH_PART_HEAP_PINNED]) ? 0 : GH_UNMEASURED,
        .cold_bytes = gh_is_measured(view->snapshot->profile.cold_idle_ms) ? 0 : GH_UNMEASURED};
}

/* The sites of a later scan bring their losses, and nothing else. */
static size_t later_sites(const struct gh_view *view) {
    return view->precedes_losses ? view->scanned->site_count : 0;
}

static void add_side(struct gh_diff *diff, int side) {
    const struct gh_view *view = diff->views[side], *other = diff->views[!side];
    htab_t other_build_ids = build_ids_of(other);
    struct gh_site absent = absent_from(other), later = absent_from(view);
    for (size_t i = 0; i < view->site_count + later_sites(view); i++) {
        bool is_later = i >= view->site_count;
        const struct gh_view_site *site =
            is_later ? &view->scanned->sites[i - view->site_count] : &view->sites[i];
        if (is_later && gh_or_zero(site->totals.lost_bytes) == 0)
            continue;
        /* The helpers inside the own frame differ with the compiler and its optimisation. */
        size_t count = site->frame_count - site->own_frame;
        const struct gh_frame *const *frames = count ? site->frames + site->own_frame : site->frames;
        struct gh_site_change *change = &diff->stacks[diff->stack_count++];
        *change = (struct gh_site_change){
            .site = site,
            .own_key = stack_key(frames, GH_MIN(count, 1U), site->totals.is_mapping, other_build_ids),
            .stack_key = stack_key(frames, count, site->totals.is_mapping, other_build_ids)};
        change->totals[side] = is_later ? later : site->totals;
        change->totals[!side] = absent;
        if (view->precedes_losses && !site->totals.is_mapping)
            change->totals[side].lost_bytes = is_later ? site->totals.lost_bytes : 0;
    }
    htab_delete(other_build_ids);
}

static uint64_t distance(uint64_t a, uint64_t b) {
    if (!gh_is_measured(a) || !gh_is_measured(b))
        return 0;
    return a > b ? a - b : b - a;
}

static uint64_t live_change(const struct gh_site_change *change) {
    return distance(change->totals[0].live_bytes, change->totals[1].live_bytes);
}

uint64_t gh_change_bytes(const struct gh_site_change *change) {
    const struct gh_site *before = &change->totals[0], *after = &change->totals[1];
    bool has_resident = change->site->totals.is_mapping ||
                        (gh_is_measured(before->resident_bytes) && gh_is_measured(after->resident_bytes));
    return (has_resident ? distance(gh_site_held_bytes(before), gh_site_held_bytes(after))
                         : live_change(change)) +
           distance(before->pinned_bytes, after->pinned_bytes) +
           distance(before->cold_bytes, after->cold_bytes) + distance(before->lost_bytes, after->lost_bytes);
}

bool gh_has_changed(const struct gh_site_change *change) {
    return gh_change_bytes(change) != 0 || live_change(change) != 0;
}

static int largest_first(const void *left, const void *right) {
    const struct gh_site_change *a = left, *b = right;
    uint64_t a_bytes = gh_change_bytes(a), b_bytes = gh_change_bytes(b);
    if (a_bytes == b_bytes) {
        a_bytes = live_change(a);
        b_bytes = live_change(b);
    }
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes)
                              : strcmp(a->stack_key, b->stack_key);
}

/* The first of each run stands for the rest, so that is the largest of the newer side. */
static int by_stack(const void *left, const void *right) {
    const struct gh_site_change *a = left, *b = right;
    int order = strcmp(a->stack_key, b->stack_key);
    uint64_t a_bytes = a->totals[1].live_bytes, b_bytes = b->totals[1].live_bytes;
    return order ? order : (a_bytes < b_bytes) - (a_bytes > b_bytes);
}

static int by_function(const void *left, const void *right) {
    const struct gh_site_change *a = left, *b = right;
    int order = strcmp(a->own_key, b->own_key);
    return order ? order : largest_first(a, b);
}

static void add_change(struct gh_site_change *sum, const struct gh_site_change *change) {
    gh_site_add(&sum->totals[0], &change->totals[0]);
    gh_site_add(&sum->totals[1], &change->totals[1]);
}

static void merge_stacks(struct gh_diff *diff) {
    qsort(diff->stacks, diff->stack_count, sizeof *diff->stacks, by_stack);
    size_t count = 0;
    for (size_t i = 0; i < diff->stack_count; i++) {
        struct gh_site_change *change = &diff->stacks[i];
        if (count == 0 || strcmp(diff->stacks[count - 1].stack_key, change->stack_key) != 0) {
            diff->stacks[count++] = *change;
            continue;
        }
        add_change(&diff->stacks[count - 1], change);
        free(change->own_key);
        free(change->stack_key);
    }
    diff->stack_count = count;
}

static void gather_functions(struct gh_diff *diff) {
    qsort(diff->stacks, diff->stack_count, sizeof *diff->stacks, by_function);
    diff->functions = xcalloc(diff->stack_count, sizeof *diff->functions);
    for (size_t i = 0; i < diff->stack_count; i++) {
        if (i > 0 && strcmp(diff->stacks[i - 1].own_key, diff->stacks[i].own_key) == 0)
            add_change(&diff->functions[diff->function_count - 1], &diff->stacks[i]);
        else
            diff->functions[diff->function_count++] = diff->stacks[i];
    }
}

struct gh_diff gh_diff_views(const struct gh_view *before, const struct gh_view *after) {
    struct gh_diff diff = {.views = {before, after},
                           .has_sites = gh_view_has_sites(before) && gh_view_has_sites(after)};
    if (!diff.has_sites)
        return diff;
    diff.stacks = xcalloc(before->site_count + later_sites(before) + after->site_count + later_sites(after),
                          sizeof *diff.stacks);
    add_side(&diff, 0);
    add_side(&diff, 1);
    merge_stacks(&diff);
    gather_functions(&diff);
    qsort(diff.stacks, diff.stack_count, sizeof *diff.stacks, largest_first);
    qsort(diff.functions, diff.function_count, sizeof *diff.functions, largest_first);
    return diff;
}

void gh_diff_free(struct gh_diff *diff) {
    for (size_t i = 0; i < diff->stack_count; i++) {
        free(diff->stacks[i].own_key);
        free(diff->stacks[i].stack_key);
    }
    free(diff->stacks);
    free(diff->functions);
}
