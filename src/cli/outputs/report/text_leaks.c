/* What is lost and who holds the rest: the text of `leaks`, and a section of the report. */
#include "cli/analysis/findings.h"
#include "cli/analysis/scans.h"
#include "cli/outputs/report/report.h"
#include "cli/outputs/report/text.h"

enum { MOST_LEADING_LOSSES = 3, MOST_LEADING_HOLDERS = 4, MOST_CHILDREN = 4, MOST_LEVELS = 6 };

static uint64_t live_bytes_of(const struct gh_leaks *leaks) {
    return gh_or_zero(leaks->lost_bytes) + gh_or_zero(leaks->reachable_bytes);
}

static void print_totals(FILE *out, const struct gh_leaks *leaks) {
    if (!gh_is_measured(leaks->lost_bytes))
        fputs("what is lost cannot be told\n", out);
    else if (leaks->lost_blocks == 0)
        fprintf(out, "nothing is lost; all %s of the live heap can be reached\n",
                gh_size_words(leaks->reachable_bytes).text);
    else
        fprintf(out, "%s lost in %s, %s of the live heap; %s can be reached\n",
                gh_size_words(leaks->lost_bytes).text, gh_count_of_words(leaks->lost_blocks, "block").text,
                gh_share_words(leaks->lost_bytes, live_bytes_of(leaks)).text,
                gh_size_words(leaks->reachable_bytes).text);
}

static void print_circumstances(FILE *out, const struct gh_leaks *leaks) {
    if (leaks->incomplete) {
        char *why = gh_safe_text(leaks->incomplete);
        gh_print_wrapped(out, "  ", "The scan is incomplete: %s.", why);
        free(why);
    }
    if (gh_is_measured(leaks->paused_ms)) {
        char *why = gh_safe_text(leaks->why_paused ? leaks->why_paused : "");
        gh_print_wrapped(out, "  ", "The process was stopped for %s%s%s.",
                         gh_duration_words(leaks->paused_ms).text, *why ? ", the whole scan: " : "", why);
        free(why);
    }
}

/* ---- The answer, in sentences ---- */

static void print_leading_losses(FILE *out, const struct gh_loss *losses, size_t count, size_t *number) {
    for (const struct gh_loss *loss = losses; loss < losses + GH_MIN(count, (size_t)MOST_LEADING_LOSSES);
         loss++) {
        if (loss->sum.bytes < losses->sum.bytes / 100)
            break;
        char *name = loss->site ? gh_site_name(loss->site) : gh_lost_kind_words(&loss->sum);
        struct gh_words bytes = gh_size_words(loss->sum.bytes),
                        blocks = gh_count_of_words(loss->sum.blocks, "block");
        fprintf(out, "%s  %zu. ", *number ? "" : "\n", *number + 1);
        ++*number;
        if (loss->site)
            fprintf(out, "%s has lost %s: nothing points to %s.\n", name, bytes.text, blocks.text);
        else
            fprintf(out, "%s is lost in %s, which nothing points to.\n", bytes.text, name);
        free(name);
    }
}

/* Where several sites lose blocks of one size, the exact figures stay with that size. */
static void print_estimated_losses(FILE *out, const struct gh_view *scanned, const struct gh_loss *losses,
                                   size_t count) {
    uint64_t lost_bytes = gh_or_zero(scanned->snapshot->leaks->lost_bytes);
    struct gh_site_groups groups = gh_group_sites(scanned, GH_BY_LIVE);
    for (const struct gh_site_group *group = groups.items; group < groups.items + groups.count; group++) {
        uint64_t estimate = gh_or_zero(group->totals.lost_bytes), exact = 0;
        if (estimate == 0 || estimate < lost_bytes / 10)
            continue;
        for (size_t i = 0; i < count; i++)
            if (losses[i].site && gh_compare_own_frames(losses[i].site, group->sites[0]) == 0)
                exact = losses[i].sum.bytes;
        if (exact >= estimate / 4)
            continue;
        char *name = gh_site_name(group->sites[0]);
        fprintf(out, "     By the samples, about %s of what is lost is from %s.\n",
                gh_size_words(GH_MIN(estimate, lost_bytes)).text, name);
        free(name);
    }
    gh_site_groups_free(&groups);
}

static void print_leading_holders(FILE *out, const struct gh_view *scanned, size_t *number) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    struct gh_site_groups groups = gh_group_sites(scanned, GH_BY_LIVE);
    for (size_t i = 0, shown = 0; i < groups.count && shown < MOST_LEADING_HOLDERS; i++) {
        struct gh_fate fate = gh_fate_of(groups.items[i].sites, groups.items[i].site_count);
        if (!fate.held_by || fate.held_bytes < live_bytes_of(leaks) / 20)
            continue;
        char *name = gh_site_name(groups.items[i].sites[0]);
        fprintf(out, "%s  %zu. ", *number ? "" : "\n", *number + 1);
        ++*number;
        fprintf(out, "%s%s from %s is held by\n     %s.\n",
                scanned->snapshot->profile.sample_bytes == 1 ? "" : "About ",
                gh_size_words(fate.held_bytes).text, name, fate.held_by);
        free(name);
        shown++;
    }
    gh_site_groups_free(&groups);
}

/* ---- Tables ---- */

static void print_losses(FILE *out, const struct gh_loss *losses, size_t count,
                         const struct gh_text_options *options) {
    if (count == 0)
        return;
    fputs("\nLost (dropped by the program, or hanging off blocks that were)\n", out);
    fprintf(out, "  %9s %7s %9s %9s  %s\n", "lost", "blocks", "dropped", "hanging", "what");
    uint64_t rest_bytes = 0;
    bool lacks_site = false;
    for (size_t i = 0; i < count; i++) {
        const struct gh_lost_group *sum = &losses[i].sum;
        if (i >= options->site_limit) {
            rest_bytes += sum->bytes;
            continue;
        }
        int width = fprintf(out, "  %9s %7s %9s %9s  ", gh_size_words(sum->bytes).text,
                            gh_count_words(sum->blocks).text, gh_size_words(sum->dropped_bytes).text,
                            gh_size_words(gh_minus_or_zero(sum->bytes, sum->dropped_bytes)).text);
        char *kind = gh_lost_kind_words(sum), *name = losses[i].site ? gh_site_name(losses[i].site) : NULL;
        fprintf(out, "%s%s%s\n", name ? name : "", name ? ": " : "", kind);
        if (name)
            gh_print_callers(out, losses[i].site, width + 2, options->whole_stacks);
        lacks_site |= !name;
        free(name);
        free(kind);
    }
    if (count > options->site_limit)
        fprintf(out, "  and %zu more, with %s; --json lists them\n", count - options->site_limit,
                gh_size_words(rest_bytes).text);
    if (lacks_site)
        fputs(
            "  The samples tell no site for some rows. To name all: glassheap run --leaks --sample-bytes 1\n",
            out);
}

static void print_holder(FILE *out, const struct gh_view *scanned, const struct gh_holder *holder) {
    const struct gh_view_site *site = gh_view_site(scanned, holder->site_id);
    char *name = gh_safe_text(holder->name), *place = site && site->frame_count ? gh_site_name(site) : NULL;
    fprintf(out, "  %9s %7s  %*s%s%s%s\n", gh_size_words(holder->bytes).text,
            gh_count_words(holder->blocks).text, (int)holder->depth * 2, "", name, place ? ", from " : "",
            place ? place : "");
    free(place);
    free(name);
}

static void print_holder_tree(FILE *out, const struct gh_view *scanned, size_t root_limit) {
    const struct gh_leaks *leaks = scanned->snapshot->leaks;
    if (leaks->holder_count == 0)
        return;
    fputs("\nHolders (what would be lost without each)\n", out);
    fprintf(out, "  %9s %7s  %s\n", "retained", "blocks", "holder");
    uint64_t least_bytes = gh_or_zero(leaks->reachable_bytes) / 100, rest_bytes = 0;
    size_t siblings[MOST_LEVELS + 1] = {0}, rest_count = 0;
    uint32_t deepest = 0; /* that may come next: the children of a hidden holder are hidden */
    for (const struct gh_holder *holder = leaks->holders; holder < leaks->holders + leaks->holder_count;
         holder++) {
        if (holder->depth > deepest)
            continue;
        bool is_shown = holder->depth == 0
                            ? siblings[0] < root_limit && holder->bytes >= least_bytes / 10
                            : siblings[holder->depth] < MOST_CHILDREN && holder->bytes >= least_bytes;
        deepest = GH_MIN(holder->depth + is_shown, (uint32_t)MOST_LEVELS - 1);
        if (is_shown) {
            print_holder(out, scanned, holder);
            siblings[holder->depth]++;
            siblings[holder->depth + 1] = 0;
        } else if (holder->depth == 0) {
            rest_count++;
            rest_bytes += holder->bytes;
        }
    }
    if (rest_count > 0)
        fprintf(out, "  and %zu more, with %s; --json lists them\n", rest_count,
                gh_size_words(rest_bytes).text);
}

/* Most programs of a distribution are stripped. */
static void print_nameless_data(FILE *out, const struct gh_leaks *leaks) {
    static const char opening[] = "data of ";
    for (size_t i = 0; i < leaks->holder_count; i++) {
        const struct gh_holder *holder = &leaks->holders[i];
        if (holder->kind != GH_HOLDER_GLOBAL || holder->bytes <= gh_or_zero(leaks->reachable_bytes) / 10 ||
            strncmp(holder->name, opening, strlen(opening)) != 0)
            continue;
        char *file = gh_safe_text(holder->name + strlen(opening));
        gh_print_wrapped(out, "  ",
                         "To name the globals of %s, scan again where it and its debug symbols can be found.",
                         file);
        free(file);
        return;
    }
}

static void print_doubts(FILE *out, const struct gh_leaks *leaks) {
    const struct {
        uint64_t bytes;
        const char *how;
    } doubts[] = {{leaks->dead_stack_bytes, "the unused part of a stack, and so may be lost too"},
                  {leaks->interior_bytes, "pointers into the middle of a block. That is usual for pools and "
                                          "blocks with a header, but can hide a loss"}};
    for (size_t i = 0; i < GH_COUNT_OF(doubts); i++)
        if (gh_or_zero(doubts[i].bytes) > 0)
            gh_print_wrapped(out, "  ", "%s is reached only through %s.", gh_size_words(doubts[i].bytes).text,
                             doubts[i].how);
}

static void print_tables(FILE *out, const struct gh_view *scanned, const struct gh_text_options *options) {
    size_t count = 0;
    struct gh_loss *losses = gh_list_losses(scanned, &count);
    print_losses(out, losses, count, options);
    free(losses);
    print_holder_tree(out, scanned, options->site_limit);
    print_nameless_data(out, scanned->snapshot->leaks);
    print_doubts(out, scanned->snapshot->leaks);
}

void gh_print_leaks(FILE *out, const struct gh_view *view, const struct gh_text_options *options) {
    const struct gh_leaks *leaks = view->snapshot->leaks;
    char *name = gh_safe_text(view->snapshot->name);
    fprintf(out, "%s (pid %d): ", name, view->snapshot->pid);
    free(name);
    print_totals(out, leaks);
    print_circumstances(out, leaks);
    size_t count = 0, number = 0;
    struct gh_loss *losses = gh_list_losses(view, &count);
    print_leading_losses(out, losses, count, &number);
    print_estimated_losses(out, view, losses, count);
    free(losses);
    print_leading_holders(out, view, &number);
    print_tables(out, view, options);
    char *advice = gh_missing_names_advice(view, options->site_limit);
    if (advice)
        gh_print_wrapped(out, "  ", "%s", advice);
    free(advice);
}

void gh_print_scan(FILE *out, const struct gh_view *view, const struct gh_text_options *options) {
    if (!view->scanned)
        return;
    char *opening = gh_moment_opening(view->scanned);
    fprintf(out, "\n%s", opening);
    free(opening);
    print_totals(out, view->scanned->snapshot->leaks);
    print_circumstances(out, view->scanned->snapshot->leaks);
    print_tables(out, view->scanned, options);
}
