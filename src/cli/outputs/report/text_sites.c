/* The tables of sites. */
#include "cli/analysis/scans.h"
#include "cli/outputs/report/text.h"

enum { SHORT_CALLERS = 2 };

static void print_frame(FILE *out, int indent, const char *word, const struct gh_frame *frame) {
    char *place = gh_frame_place(frame);
    fprintf(out, "%*s%s %s%s\n", indent, "", word, place, frame->inlined ? " [inlined]" : "");
    free(place);
}

void gh_print_callers(FILE *out, const struct gh_view_site *site, int indent, bool whole_stack) {
    size_t own = site->own_frame;
    for (size_t i = own; i > 0 && (whole_stack || i == own); i--)
        print_frame(out, indent, "via ", site->frames[i - 1]);
    for (size_t i = own + 1; i < site->frame_count; i++) {
        const char *inner = site->frames[i - 1]->function;
        if (!whole_stack && (i > own + SHORT_CALLERS || (inner && strcmp(inner, "main") == 0)))
            break;
        print_frame(out, indent, "from", site->frames[i]);
    }
}

char *gh_site_title(const struct gh_view_site *site) {
    char *name = gh_site_name(site), *file = site->file ? gh_safe_text(site->file) : NULL;
    if (site->totals.is_mapping)
        name = reconcat(name, name, file ? " [mapping of " : " [mapping", file ? file : "", "]", NULL);
    free(file);
    return name;
}

static int print_figures(FILE *out, const struct gh_site *totals, bool with_cold) {
    int width = fprintf(out, "  %9s %9s %7s %9s", gh_size_words(totals->resident_bytes).text,
                        gh_size_words(totals->live_bytes).text, gh_count_words(totals->live_blocks).text,
                        gh_size_words(totals->pinned_bytes).text);
    if (with_cold)
        width += fprintf(out, " %9s", gh_size_words(totals->cold_bytes).text);
    return width + fprintf(out, " %9s %7s  ", gh_size_words(totals->allocated_bytes).text,
                           gh_count_words(totals->live_samples).text);
}

static void print_fate(FILE *out, int indent, const struct gh_view_site *const *sites, size_t count) {
    struct gh_fate fate = gh_fate_of(sites, count);
    if (fate.lost_bytes)
        fprintf(out, "%*s%s lost\n", indent, "", gh_size_words(fate.lost_bytes).text);
    if (fate.held_by)
        fprintf(out, "%*s%s held by %s\n", indent, "", gh_size_words(fate.held_bytes).text, fate.held_by);
}

static void print_site(FILE *out, const struct gh_view_site *const *sites, const struct gh_site *totals,
                       size_t stack_count, bool with_cold, bool whole_stack) {
    const struct gh_view_site *site = sites[0];
    int width = print_figures(out, totals, with_cold);
    char *name = gh_site_title(site);
    fputs(name, out);
    free(name);
    if (stack_count > 1)
        fprintf(out, ", by %zu stacks; the largest:", stack_count);
    fputc('\n', out);
    gh_print_callers(out, site, width + 2, whole_stack);
    print_fate(out, width + 2, sites, stack_count);
}

static void print_table(FILE *out, const struct gh_view *view, const struct gh_text_options *options,
                        enum gh_weight weight, const char *kind) {
    bool with_cold = gh_is_measured(view->snapshot->profile.cold_idle_ms);
    struct gh_site_groups groups = gh_group_sites(view, weight);
    if (groups.count) {
        fprintf(out, "\nSites by %s bytes\n", kind);
        fprintf(out, "  %9s %9s %7s %9s%s %9s %7s  %s\n", "resident", "live", "blocks", "pinned",
                with_cold ? "      cold" : "", "allocated", "samples", "site");
    }
    uint64_t rest_bytes = groups.total_bytes;
    size_t shown = GH_MIN(groups.count, options->site_limit);
    for (const struct gh_site_group *group = groups.items; group < groups.items + shown; group++) {
        rest_bytes -= gh_site_weight(&group->totals, weight);
        if (!options->whole_stacks)
            print_site(out, group->sites, &group->totals, group->site_count, with_cold, false);
        for (size_t i = 0; options->whole_stacks && i < GH_MIN(group->site_count, options->site_limit); i++)
            if (gh_site_weight(&group->sites[i]->totals, weight))
                print_site(out, &group->sites[i], &group->sites[i]->totals, 1, with_cold, true);
    }
    if (shown < groups.count)
        fprintf(out, "  and %zu more, with %s %s; --sites N shows more\n", groups.count - shown,
                gh_size_words(rest_bytes).text, kind);
    gh_site_groups_free(&groups);
}

static void print_notes(FILE *out, const struct gh_view *view, size_t limit) {
    const struct gh_profile_snapshot *profile = &view->snapshot->profile;
    fputc('\n', out);
    if (profile->sample_bytes == 1)
        gh_print_wrapped(out, "  ", "Every block was sampled, so these figures are exact.");
    else if (view->site_count == 0)
        gh_print_wrapped(
            out, "  ",
            "No block was sampled; one is taken for each %s allocated. --sample-bytes 1 takes all.",
            gh_size_words(profile->sample_bytes).text);
    else
        gh_print_wrapped(
            out, "  ",
            "Estimated from one sample for each %s: 100 samples give about 10%% error, 4 about 50%%.",
            gh_size_words(profile->sample_bytes).text);
    bool has_mappings = false;
    for (size_t i = 0; i < view->site_count; i++)
        has_mappings |= view->sites[i].totals.is_mapping;
    if (has_mappings && profile->sample_bytes != 1)
        gh_print_wrapped(out, "  ", "A site of mappings with as many samples as blocks is exact.");
    gh_print_wrapped(out, "  ", "The stack depot holds %s in %s.",
                     gh_count_of_words(profile->depot_stacks, "stack").text,
                     gh_size_words(profile->depot_bytes).text);
    if (gh_or_zero(profile->samples_dropped) || gh_or_zero(profile->depot_dropped))
        gh_print_wrapped(out, "  ", "%s and %s were dropped, so some sites are too low.",
                         gh_count_of_words(profile->samples_dropped, "sample").text,
                         gh_count_of_words(profile->depot_dropped, "stack").text);
    if (profile->python_unread[0])
        gh_print_wrapped(out, "  ",
                         "This glassheap cannot read the frames of Python %s, so stacks have native frames "
                         "only. A later glassheap may know that version.",
                         profile->python_unread);
    char *advice = gh_missing_names_advice(view, limit);
    if (advice)
        gh_print_wrapped(out, "  ", "%s", advice);
    free(advice);
}

void gh_print_sites(FILE *out, const struct gh_view *view, const struct gh_text_options *options) {
    const struct gh_snapshot *snapshot = view->snapshot;
    if (!gh_view_has_sites(view)) {
        fprintf(out, "\nNo sites: %s.\n",
                snapshot->profile.sample_bytes == 0 ? "sampling is off (sample_bytes=0)"
                                                    : "they had not been read yet");
        return;
    }
    uint64_t held_bytes = 0, live_bytes = 0;
    bool has_resident = false, has_live = false;
    for (size_t i = 0; i < view->site_count; i++) {
        const struct gh_site *totals = &view->sites[i].totals;
        held_bytes += totals->is_mapping ? 0 : gh_site_held_bytes(totals);
        live_bytes += totals->is_mapping ? 0 : totals->live_bytes;
        has_live |= totals->live_bytes > 0;
        has_resident |= gh_is_measured(totals->resident_bytes);
    }
    print_table(out, view, options, GH_BY_RESIDENT, has_resident ? "resident" : "live");
    /* Blocks that are untouched or in swap would otherwise go unseen. */
    if (live_bytes > 2 * held_bytes)
        print_table(out, view, options, GH_BY_LIVE, "live");
    if (gh_or_zero(snapshot->rss.parts[GH_PART_HEAP_PINNED]) >=
        GH_MAX(GH_MIB, snapshot->rss.total_bytes / 20))
        print_table(out, view, options, GH_BY_PINNED, "pinned");
    print_table(out, view, options, GH_BY_COLD, "cold");
    /* With next to nothing live, what was allocated is all there is to see. */
    if (view->site_count && !has_live)
        print_table(out, view, options, GH_BY_ALLOCATED, "allocated");
    print_notes(out, view, options->site_limit);
}
