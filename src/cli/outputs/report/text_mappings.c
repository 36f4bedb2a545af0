/* The rows beneath the parts of RSS that are not the library's. */
#include "cli/outputs/report/text.h"

#include <inttypes.h>

static const struct gh_view_site *site_of(const struct gh_view *view, const struct gh_mapping_row *row) {
    for (size_t i = 0; i < view->site_count && gh_is_measured(row->site_id); i++)
        if (view->sites[i].totals.id == row->site_id)
            return &view->sites[i];
    return NULL;
}

/* The rows of one name that one line has mapped. */
struct line {
    struct gh_mapping_row sum;
    const struct gh_view_site *site; /* may be NULL */
};

static bool belongs_to(const struct line *line, const struct gh_mapping_row *row,
                       const struct gh_view_site *site) {
    return site && line->site && strcmp(line->sum.name, row->name) == 0 &&
           gh_compare_own_frames(site, line->site) == 0;
}

static bool is_others(const struct line *line) {
    return !gh_is_measured(line->sum.address);
}

/* A core does not say what was resident. */
static uint64_t weight_of(const struct gh_mapping_row *row) {
    return gh_is_measured(row->resident_bytes) ? row->resident_bytes : row->mapped_bytes;
}

static void add_row(struct gh_mapping_row *sum, const struct gh_mapping_row *row) {
    sum->resident_bytes =
        gh_is_measured(row->resident_bytes) ? sum->resident_bytes + row->resident_bytes : GH_UNMEASURED;
    sum->mapped_bytes += row->mapped_bytes;
}

static int largest_first(const void *left, const void *right) {
    const struct line *a = left, *b = right;
    if (is_others(a) != is_others(b))
        return is_others(a) ? 1 : -1;
    uint64_t a_bytes = weight_of(&a->sum), b_bytes = weight_of(&b->sum);
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes) : strcmp(a->sum.name, b->sum.name);
}

static size_t lines_of_part(const struct gh_view *view, enum gh_part part, struct line *lines) {
    const struct gh_snapshot *snapshot = view->snapshot;
    size_t count = 0;
    for (size_t i = 0; i < snapshot->mapping_row_count; i++) {
        const struct gh_mapping_row *row = &snapshot->mapping_rows[i];
        if (row->part != part || row->resident_bytes == 0)
            continue;
        const struct gh_view_site *site = site_of(view, row);
        size_t at = 0;
        while (at < count && !belongs_to(&lines[at], row, site))
            at++;
        if (at == count) {
            lines[count++] = (struct line){*row, site};
            continue;
        }
        add_row(&lines[at].sum, row);
    }
    qsort(lines, count, sizeof *lines, largest_first);
    return count;
}

static void print_line(FILE *out, const struct line *line) {
    char *name = gh_safe_text(line->sum.name), *site = line->site ? gh_site_name(line->site) : NULL;
    fprintf(out, "    %9s %9s  %s", gh_size_words(line->sum.resident_bytes).text,
            gh_size_words(line->sum.mapped_bytes).text, name);
    if (site)
        fprintf(out, ", mapped by %s", site);
    else if (strcmp(name, GH_ANONYMOUS_MAPPING) == 0)
        fprintf(out, " at 0x%" PRIx64, line->sum.address);
    fputc('\n', out);
    free(site);
    free(name);
}

void gh_print_mappings(FILE *out, const struct gh_view *view, size_t limit) {
    enum { SMALLEST_SHARE = 200 };
    const struct gh_snapshot *snapshot = view->snapshot;
    if (snapshot->mapping_row_count == 0)
        return;
    fprintf(out, "\nOutside the heap, by mapping\n    %9s %9s  %s\n", "resident", "mapped", "name");
    uint64_t whole_bytes = gh_or_zero(
        gh_is_measured(snapshot->rss.total_bytes) ? snapshot->rss.total_bytes : snapshot->heap.mapped_bytes);
    struct line *lines = xcalloc(snapshot->mapping_row_count, sizeof *lines);
    for (enum gh_part part = 0; part < GH_PART_COUNT; part++) {
        size_t count = lines_of_part(view, part, lines);
        if (count > 0)
            fprintf(out, "  %s\n", gh_part_names[part].label);
        struct line rest = {.sum.name = GH_OTHER_MAPPINGS};
        for (size_t i = 0; i < count; i++) {
            bool matters = i == 0 || weight_of(&lines[i].sum) >= whole_bytes / SMALLEST_SHARE;
            if (i < limit && matters && !is_others(&lines[i])) {
                print_line(out, &lines[i]);
                continue;
            }
            add_row(&rest.sum, &lines[i].sum);
        }
        if (rest.sum.resident_bytes > 0)
            print_line(out, &rest);
    }
    free(lines);
}
