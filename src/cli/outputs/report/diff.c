#include "cli/outputs/report/diff.h"

#include "cli/analysis/holder_changes.h"
#include "cli/outputs/report/text.h"

#include <math.h>

/* False unless both sides have a whole scan. */
static bool compare_holders(const struct gh_diff_sides *sides, struct gh_holder_changes *changes) {
    const struct gh_view *before = sides->views[0], *after = sides->views[1];
    if (!before->scanned || !after->scanned || !gh_is_measured(gh_view_lost_bytes(before)) ||
        !gh_is_measured(gh_view_lost_bytes(after)))
        return false;
    *changes = gh_compare_holders(before->scanned->snapshot->leaks, after->scanned->snapshot->leaks);
    return true;
}

/* ---- Text ---- */

static struct gh_words change_words(uint64_t before, uint64_t after, struct gh_words (*in_words)(uint64_t)) {
    struct gh_words words = {"-"};
    if (!gh_is_measured(before) || !gh_is_measured(after))
        return words;
    if (before == after)
        return (struct gh_words){"0"};
    snprintf(words.text, sizeof words.text, "%c%.20s", after > before ? '+' : '-',
             in_words(after > before ? after - before : before - after).text);
    return words;
}

static void print_bytes(FILE *out, uint64_t before, uint64_t after) {
    fprintf(out, " %9s %9s %10s", gh_size_words(before).text, gh_size_words(after).text,
            change_words(before, after, gh_size_words).text);
}

static void print_row(FILE *out, const char *label, uint64_t before, uint64_t after) {
    if (!gh_or_zero(before) && !gh_or_zero(after))
        return;
    fprintf(out, "  %-20s", label);
    print_bytes(out, before, after);
    fputc('\n', out);
}

static void print_parts(FILE *out, const struct gh_snapshot *before, const struct gh_snapshot *after) {
    fprintf(out, "\n  %-20s %9s %9s %10s\n", "", "before", "after", "change");
    for (size_t i = 0; i < GH_PART_COUNT; i++)
        print_row(out, gh_part_names[i].label, before->rss.parts[i], after->rss.parts[i]);
    print_row(out, "total resident", before->rss.total_bytes, after->rss.total_bytes);
    fputc('\n', out);
    print_row(out, "live, as requested", before->heap.live_bytes, after->heap.live_bytes);
    print_row(out, "swap", before->swap_bytes, after->swap_bytes);
}

/* Whether sampling alone could explain the change in live bytes: it is within two standard errors. */
static bool is_noise(const struct gh_diff *diff, const struct gh_site_change *change) {
    double variance = 0;
    for (int side = 0; side < 2; side++) {
        const struct gh_site *totals = &change->totals[side];
        double block_bytes = (double)totals->live_bytes / (double)GH_MAX(totals->live_blocks, 1U);
        double weight = (double)totals->live_blocks / (double)GH_MAX(totals->live_samples, 1U);
        if (diff->views[side]->snapshot->profile.sample_bytes > 1 && weight > 1)
            variance += (double)totals->live_bytes * block_bytes * (weight - 1);
    }
    double difference = (double)change->totals[1].live_bytes - (double)change->totals[0].live_bytes;
    return difference != 0 && fabs(difference) < 2 * sqrt(variance);
}

static void print_change(FILE *out, const struct gh_site_change *change, bool noise, bool with_cold) {
    const struct gh_site *before = &change->totals[0], *after = &change->totals[1];
    fputc(' ', out);
    print_bytes(out, before->live_bytes, after->live_bytes);
    fprintf(out, "%c %10s %7s %10s", noise ? '~' : ' ',
            change_words(before->resident_bytes, after->resident_bytes, gh_size_words).text,
            change_words(before->live_blocks, after->live_blocks, gh_count_words).text,
            change_words(before->pinned_bytes, after->pinned_bytes, gh_size_words).text);
    if (with_cold)
        fprintf(out, " %10s", change_words(before->cold_bytes, after->cold_bytes, gh_size_words).text);
    char *name = gh_site_title(change->site);
    fprintf(out, "  %s", name);
    if (gh_is_measured(before->lost_bytes) && gh_is_measured(after->lost_bytes) &&
        before->lost_bytes != after->lost_bytes)
        fprintf(out, ": %s lost", change_words(before->lost_bytes, after->lost_bytes, gh_size_words).text);
    fputc('\n', out);
    free(name);
}

static void print_sites(FILE *out, const struct gh_diff *diff, size_t limit) {
    size_t count = 0;
    while (count < diff->function_count && gh_has_changed(&diff->functions[count]))
        count++;
    if (count == 0) {
        fputs(diff->has_sites ? "\nNo site changed.\n"
                              : "\nSites cannot be compared: one side sampled none.\n",
              out);
        return;
    }
    bool with_cold = gh_is_measured(diff->views[0]->snapshot->profile.cold_idle_ms) &&
                     gh_is_measured(diff->views[1]->snapshot->profile.cold_idle_ms);
    fprintf(out,
            "\nLive bytes by function, the largest change in memory first\n  %9s %9s %10s  %10s %7s %10s%s  "
            "site\n",
            "before", "after", "change", "resident", "blocks", "pinned", with_cold ? "       cold" : "");
    bool has_noise = false;
    for (size_t i = 0; i < GH_MIN(count, limit); i++) {
        bool noise = is_noise(diff, &diff->functions[i]);
        print_change(out, &diff->functions[i], noise, with_cold);
        has_noise |= noise;
    }
    if (count > limit)
        fprintf(out, "  and %zu more; --sites N shows more, --json each stack\n", count - limit);
    if (has_noise)
        fputs("  ~ within sampling error; record with a smaller --sample-bytes to tell\n", out);
}

static void print_holders(FILE *out, const struct gh_diff_sides *sides, size_t limit) {
    struct gh_holder_changes changes;
    if (!compare_holders(sides, &changes))
        return;
    if (changes.count == 0)
        fputs("\nNo holder changed.\n", out);
    else
        fprintf(out, "\nRetained bytes by holder, the largest change first\n  %9s %9s %10s  holder\n",
                "before", "after", "change");
    size_t count = 0;
    for (const struct gh_holder_change *change = changes.items; change < changes.items + changes.count;
         change++) {
        if (change->is_by_one_part || ++count > limit)
            continue;
        char *path = gh_safe_text(change->path);
        fputc(' ', out);
        print_bytes(out, change->bytes[0], change->bytes[1]);
        fprintf(out, "  %s\n", path);
        free(path);
    }
    if (count > limit)
        fprintf(out, "  and %zu more; --sites N shows more\n", count - limit);
    gh_holder_changes_free(&changes);
}

static void print_side(FILE *out, const struct gh_diff_sides *sides, int side) {
    char *name = gh_safe_text(sides->names[side]);
    fprintf(out, "%-6s  %s: ", side ? "after" : "before", name);
    free(name);
}

static void print_services(FILE *out, const struct gh_diff_sides *sides) {
    for (int side = 0; side < 2; side++) {
        print_side(out, sides, side);
        gh_print_service_headline(out, sides->services[side]);
    }
    fprintf(out, "\n  %-20s %9s %9s %10s\n", "", "before", "after", "change");
    print_row(out, "each page once", sides->services[0]->sum.pss_bytes, sides->services[1]->sum.pss_bytes);
    if (sides->whole_run)
        print_row(out, "sum of own peaks", sides->gauge[0].bytes, sides->gauge[1].bytes);
    fputc('\n', out);
}

void gh_print_diff(FILE *out, const struct gh_diff *diff, const struct gh_diff_sides *sides,
                   size_t site_limit) {
    if (sides->whole_tree)
        print_services(out, sides);
    for (int side = 0; side < 2; side++) {
        print_side(out, sides, side);
        gh_print_headline(out, sides->views[side]);
    }
    print_parts(out, sides->views[0]->snapshot, sides->views[1]->snapshot);
    print_row(out, "lost", gh_view_lost_bytes(sides->views[0]), gh_view_lost_bytes(sides->views[1]));
    if (sides->whole_run && !sides->whole_tree)
        print_row(out, "high-water mark", sides->gauge[0].bytes, sides->gauge[1].bytes);
    if (sides->whole_tree)
        fprintf(out, "\nThe sites are summed over all processes%s.\n",
                sides->whole_run ? ", each at its own peak" : "");
    print_sites(out, diff, site_limit);
    if (!sides->whole_tree)
        print_holders(out, sides, site_limit);
}

/* ---- JSON ---- */

static json_t *change_json(uint64_t before, uint64_t after) {
    bool is_known = before <= INT64_MAX && after <= INT64_MAX;
    return json_pack("{s:o, s:o, s:o}", "before", gh_json_figure(before), "after", gh_json_figure(after),
                     "change", is_known ? json_integer((json_int_t)after - (json_int_t)before) : json_null());
}

json_t *gh_site_change_json(const struct gh_site_change *change) {
    const struct gh_site *before = &change->totals[0], *after = &change->totals[1];

    json_t *object = json_object();
    json_object_set_new(object, "kind", gh_site_kind_json(&change->site->totals));
    json_object_set_new(object, "file", gh_json_text(change->site->file));
    json_object_set_new(object, "resident_bytes", change_json(before->resident_bytes, after->resident_bytes));
    json_object_set_new(object, "live_bytes", change_json(before->live_bytes, after->live_bytes));
    json_object_set_new(object, "live_blocks", change_json(before->live_blocks, after->live_blocks));
    json_object_set_new(object, "live_samples", change_json(before->live_samples, after->live_samples));
    json_object_set_new(object, "allocated_bytes",
                        change_json(before->allocated_bytes, after->allocated_bytes));
    json_object_set_new(object, "pinned_bytes", change_json(before->pinned_bytes, after->pinned_bytes));
    json_object_set_new(object, "cold_bytes", change_json(before->cold_bytes, after->cold_bytes));
    json_object_set_new(object, "lost_bytes", change_json(before->lost_bytes, after->lost_bytes));

    return object;
}

static json_t *holders_json(const struct gh_diff_sides *sides) {
    struct gh_holder_changes changes;
    if (sides->whole_tree || !compare_holders(sides, &changes))
        return json_null();
    json_t *list = json_array();
    for (const struct gh_holder_change *change = changes.items; change < changes.items + changes.count;
         change++)
        json_array_append_new(list, json_pack("{s:o, s:o}", "path", gh_json_text(change->path), "bytes",
                                              change_json(change->bytes[0], change->bytes[1])));
    gh_holder_changes_free(&changes);
    return list;
}

static json_t *side_json(const struct gh_view *view, const char *name) {
    return json_pack("{s:o, s:i, s:o, s:o}", "operand", gh_json_text(name), "pid", view->process->pid,
                     "command", gh_json_text(view->process->command), "moment", gh_json_moment(view->moment));
}

json_t *gh_diff_json(const struct gh_diff_sides *sides) {
    const struct gh_snapshot *before = sides->views[0]->snapshot, *after = sides->views[1]->snapshot;
    const struct gh_service *const *services = sides->services;
    json_t *parts = json_object(), *object = json_object();
    for (size_t i = 0; i < GH_PART_COUNT; i++)
        json_object_set_new(parts, gh_part_names[i].name,
                            change_json(before->rss.parts[i], after->rss.parts[i]));
    json_object_set_new(object, "format", json_integer(GH_JSON_FORMAT));
    json_object_set_new(object, "before", side_json(sides->views[0], sides->names[0]));
    json_object_set_new(object, "after", side_json(sides->views[1], sides->names[1]));
    json_object_set_new(
        object, "service",
        json_pack("{s:o, s:o, s:o}", "processes",
                  change_json(services[0]->sum.processes, services[1]->sum.processes), "pss_bytes",
                  change_json(services[0]->sum.pss_bytes, services[1]->sum.pss_bytes), "peak_pss_bytes",
                  change_json(services[0]->peak_pss_bytes, services[1]->peak_pss_bytes)));
    json_object_set_new(object, "judged_bytes", change_json(sides->gauge[0].bytes, sides->gauge[1].bytes));
    json_object_set_new(object, "rss",
                        json_pack("{s:o, s:o}", "total",
                                  change_json(before->rss.total_bytes, after->rss.total_bytes), "parts",
                                  parts));
    json_object_set_new(
        object, "leaks",
        json_pack("{s:o}", "lost_bytes",
                  change_json(gh_view_lost_bytes(sides->views[0]), gh_view_lost_bytes(sides->views[1]))));
    json_object_set_new(object, "holders", holders_json(sides));
    json_object_set_new(object, "swap_bytes", change_json(before->swap_bytes, after->swap_bytes));
    json_object_set_new(object, "heap",
                        json_pack("{s:o, s:o}", "live_bytes",
                                  change_json(before->heap.live_bytes, after->heap.live_bytes), "live_blocks",
                                  change_json(before->heap.live_blocks, after->heap.live_blocks)));
    return object;
}
