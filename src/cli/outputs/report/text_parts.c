/* Where the resident memory is: the part of the text that the report and the summary of a run share. */
#include "cli/outputs/report/text.h"

#include "cli/analysis/findings.h"

#include <inttypes.h>
#include <sys/ioctl.h>

enum { WIDEST_LINE = 100, NARROWEST_LINE = 40, BAR_CELLS = 20 };

static size_t line_width(FILE *out) {
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) != 0 || size.ws_col < NARROWEST_LINE)
        return WIDEST_LINE;
    return GH_MIN((size_t)size.ws_col - 1, (size_t)WIDEST_LINE);
}

/* A figure stays on one line with its unit. */
static size_t word_length(const char *text) {
    size_t length = strcspn(text, " ");
    if (length && text[length] && text[length - 1] >= '0' && text[length - 1] <= '9')
        length += 1 + strcspn(text + length + 1, " ");
    return length;
}

void gh_print_wrapped(FILE *out, const char *first, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *raw = xvasprintf(format, arguments), *text = gh_safe_text(raw);
    va_end(arguments);
    size_t indent = strlen(first), column = indent, width = line_width(out);
    fputs(first, out);
    for (const char *word = text; *word; word += strspn(word, " ")) {
        size_t length = word_length(word);
        if (column > indent && column + 1 + length > width) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            fputc(' ', out);
            column++;
        }
        fwrite(word, 1, length, out);
        column += length;
        word += length;
    }
    fputc('\n', out);
    free(text);
    free(raw);
}

static const char *end_words(const struct gh_view_moment *moment) {
    return moment->is_exit ? "at exit" : "when last read";
}

/* The kernel cuts a name at 15 bytes; the command line usually has the rest. */
static char *whole_name(const struct gh_view_process *process) {
    enum { KERNEL_NAME_BYTES = 15, LONGEST = 64 };
    const char *whole =
        strlen(process->name) == KERNEL_NAME_BYTES ? strstr(process->command, process->name) : NULL;
    char *name = whole ? xstrndup(whole, GH_MIN(KERNEL_NAME_BYTES + strcspn(whole + KERNEL_NAME_BYTES, " /"),
                                                (size_t)LONGEST))
                       : xstrdup(process->name);
    char *safe = gh_safe_text(name);
    free(name);
    return safe;
}

static void print_core_headline(FILE *out, const struct gh_view *view, const char *name) {
    const struct gh_heap_snapshot *heap = &view->snapshot->heap;
    if (view->process->pid != 0)
        fprintf(out, "%s (pid %d): ", name, view->process->pid);
    else
        fputs("An unnamed process: ", out);
    if (gh_is_measured(heap->live_bytes))
        fprintf(out, "%s in %s, by its core\n", gh_size_words(heap->live_bytes).text,
                gh_count_of_words(heap->live_blocks, "live block").text);
    else
        fputs("its core does not show the heap\n", out);
}

static bool has_missed_peak(uint64_t read_bytes, uint64_t kernels_bytes) {
    return gh_or_zero(kernels_bytes) > read_bytes + GH_MAX(read_bytes / 8, 4 * GH_MIB);
}

const char *gh_peak_words(uint64_t read_bytes, uint64_t kernels_bytes) {
    return has_missed_peak(read_bytes, kernels_bytes) ? " at its largest deep reading (the peak was higher)"
                                                      : " at its peak";
}

void gh_print_headline(FILE *out, const struct gh_view *view) {
    const struct gh_view_moment *moment = view->moment;
    char *name = whole_name(view->process);
    if (!gh_is_measured(view->snapshot->rss.total_bytes)) {
        print_core_headline(out, view, name);
        free(name);
        return;
    }
    fprintf(out, "%s (pid %d): %s resident", name, view->process->pid,
            gh_size_words(view->snapshot->rss.total_bytes).text);
    free(name);
    if (!moment) {
        bool is_stopped = view->snapshot->state == 'T' || view->snapshot->state == 't';
        fprintf(out, " now, %s after its start%s\n", gh_duration_words(view->snapshot->uptime_ms).text,
                is_stopped ? " (stopped)" : "");
        return;
    }
    /* As `leaks -o` writes it: one reading is no peak. */
    if (moment->label && view->tick_count == 1 && moment->time_ms == 0) {
        fprintf(out, ", %s after its start\n", gh_duration_words(view->snapshot->uptime_ms).text);
        return;
    }
    if (moment->is_peak)
        fprintf(out, "%s,",
                gh_peak_words(view->snapshot->rss.total_bytes, view->snapshot->rss.high_water_bytes));
    if (moment->label) {
        char *label = gh_safe_text(moment->label);
        fprintf(out, " at mark '%s',", label);
        free(label);
    } else if (moment->is_end) {
        fprintf(out, " %s,", end_words(moment));
    }
    fprintf(out, " %s in\n", gh_duration_words(moment->time_ms).text);
}

/* ---- The split ---- */

struct row {
    const char *label;
    uint64_t bytes, end_bytes;
};

static int largest_first(const void *left, const void *right) {
    const struct row *a = left, *b = right;
    uint64_t a_bytes = gh_or_zero(a->bytes), b_bytes = gh_or_zero(b->bytes);
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes) : strcmp(a->label, b->label);
}

static void print_row(FILE *out, const struct row *row, uint64_t total_bytes, bool with_bar, bool with_end) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    fprintf(out, "  %-18s %9s", row->label, gh_size_words(row->bytes).text);
    int room = (int)strlen(" 100%  ") + BAR_CELLS;
    if (with_bar && total_bytes) {
        double share = (double)GH_MIN(gh_or_zero(row->bytes), total_bytes) / (double)total_bytes;
        int left = (int)(share * (double)(BAR_CELLS * 8));
        room -= fprintf(out, " %4s%s", gh_share_words(row->bytes, total_bytes).text, left ? "  " : "");
        for (; left > 0; left -= 8, room--)
            fputs(eighths[GH_MIN(left, 8)], out);
    }
    if (with_end)
        fprintf(out, "%*s %9s", room, "", gh_size_words(row->end_bytes).text);
    fputc('\n', out);
}

static uint64_t unsplit_heap_bytes(const struct gh_rss *rss) {
    return gh_is_measured(rss->parts[GH_PART_HEAP_LIVE]) ? GH_UNMEASURED : rss->heap_bytes;
}

void gh_print_split(FILE *out, const struct gh_view *view, const struct gh_view *end) {
    const struct gh_rss *rss = &view->snapshot->rss, *end_rss = end ? &end->snapshot->rss : rss;
    struct row rows[GH_PART_COUNT + 1];
    if (!gh_is_measured(rss->total_bytes)) {
        const struct gh_heap_snapshot *heap = &view->snapshot->heap;
        print_row(out, &(struct row){.label = "live heap", .bytes = heap->live_bytes}, 0, false, false);
        print_row(out, &(struct row){.label = "mapped by the heap", .bytes = heap->mapped_bytes}, 0, false,
                  false);
        return;
    }
    for (size_t i = 0; i < GH_PART_COUNT; i++)
        rows[i] = (struct row){gh_part_names[i].label, rss->parts[i], end_rss->parts[i]};
    rows[GH_PART_COUNT] =
        (struct row){"heap, not split", unsplit_heap_bytes(rss), unsplit_heap_bytes(end_rss)};
    qsort(rows, GH_COUNT_OF(rows), sizeof *rows, largest_first);

    if (end)
        fprintf(out, "  %28s%37s\n",
                has_missed_peak(rss->total_bytes, rss->high_water_bytes) ? "largest reading" : "at peak",
                end_words(end->moment));
    for (size_t i = 0; i < GH_COUNT_OF(rows); i++)
        if (gh_or_zero(rows[i].bytes) || gh_or_zero(rows[i].end_bytes))
            print_row(out, &rows[i], rss->total_bytes, true, end);
    print_row(out, &(struct row){"total", rss->total_bytes, end_rss->total_bytes}, 0, false, end);
}

/* ---- What the kernel adds ---- */

static void print_high_water(FILE *out, const struct gh_view *view) {
    uint64_t total_bytes = view->snapshot->rss.total_bytes;
    uint64_t high_bytes = view->snapshot->rss.high_water_bytes;
    fprintf(out, "  %-18s %9s", "high-water mark", gh_size_words(high_bytes).text);
    if (view->moment && view->moment->is_peak && gh_or_zero(high_bytes) > total_bytes)
        fprintf(out, "  by the kernel's count, %s above this snapshot",
                gh_size_words(high_bytes - total_bytes).text);
    else
        fputs("  by the kernel's count", out);
    fputc('\n', out);
}

static void print_cgroup(FILE *out, const struct gh_cgroup *cgroup) {
    bool has_limit = gh_is_measured(cgroup->limit_bytes);
    fprintf(out, "  %-18s %9s", "cgroup limit", has_limit ? gh_size_words(cgroup->limit_bytes).text : "none");
    if (has_limit && gh_is_measured(cgroup->current_bytes))
        fprintf(out, "  %sthe group uses %s", cgroup->throttles ? "(memory.high) " : "",
                gh_size_words(cgroup->current_bytes).text);
    if (gh_or_zero(cgroup->oom_kills))
        fprintf(out, "  (%s in it so far)", gh_count_of_words(cgroup->oom_kills, "out-of-memory kill").text);
    fputc('\n', out);
    char *kinds = gh_charge_words(cgroup);
    if (has_limit && *kinds)
        gh_print_wrapped(out, "                                ", "%s", kinds);
    free(kinds);
}

static void print_limits(FILE *out, const struct gh_snapshot *snapshot, const char *which) {
    if (gh_or_zero(snapshot->deep_age_ms))
        gh_print_wrapped(out, "  ", "The split of the heap%s is carried over from %s earlier.", which,
                         gh_duration_words(snapshot->deep_age_ms).text);
    if (snapshot->is_unsteady)
        gh_print_wrapped(out, "  ",
                         "The heap%s changed too fast to be read whole: its live total is unknown, and some "
                         "of it counts as other anonymous memory.",
                         which);
    if (gh_or_zero(snapshot->rss.skew_bytes) > snapshot->rss.total_bytes / 50)
        gh_print_wrapped(out, "  ", "RSS%s moved by %s while it was read; the parts may be off by as much.",
                         which, gh_size_words(snapshot->rss.skew_bytes).text);
}

void gh_print_kernel_figures(FILE *out, const struct gh_view *view, const struct gh_view *end) {
    const struct gh_snapshot *snapshot = view->snapshot;
    if (gh_is_measured(snapshot->rss.total_bytes)) {
        print_high_water(out, view);
        fprintf(out, "  %-18s %9s\n", "swap", gh_size_words(snapshot->swap_bytes).text);
        if (gh_or_zero(snapshot->hugetlb_bytes))
            fprintf(out, "  %-18s %9s  not counted in RSS\n", "hugetlb pages",
                    gh_size_words(snapshot->hugetlb_bytes).text);
        print_cgroup(out, &snapshot->cgroup);
    }
    if (snapshot->lacks_pagemap)
        gh_print_wrapped(out, "  ",
                         "This kernel has no /proc/PID/pagemap, so the heap cannot be split, and parts that "
                         "share a mapping are estimates.");
    print_limits(out, snapshot, end ? " at the peak" : "");
    if (end)
        print_limits(out, end->snapshot, " at the end");
    if (snapshot->books != GH_INSPECT_OK) {
        fputc('\n', out);
        gh_print_wrapped(out, "  ", "Process %d: %s.", snapshot->pid,
                         gh_inspect_error_names[snapshot->books].meaning);
    }
}

/* ---- Who holds it ---- */

/* Of the groups, those of one kind. */
static void print_holders_of(FILE *out, const struct gh_site_groups *groups, enum gh_weight weight,
                             bool of_mappings, const char *kind, uint64_t whole_bytes) {
    enum { MAX_HOLDERS = 3, SMALLEST_SHARE = 20 };
    size_t shown = 0;
    for (const struct gh_site_group *group = groups->items; group < groups->items + groups->count; group++) {
        uint64_t bytes = gh_site_weight(&group->totals, weight);
        if (group->totals.is_mapping != of_mappings)
            continue;
        if (shown == MAX_HOLDERS || (shown > 0 && bytes < whole_bytes / SMALLEST_SHARE))
            break;
        if (shown++ > 0)
            fprintf(out, "  Another %s", gh_share_words(bytes, whole_bytes).text);
        else if (bytes > whole_bytes / 2)
            fprintf(out, "  Most %s", kind);
        else
            fprintf(out, "  Of the %s, %s", kind, gh_share_words(bytes, whole_bytes).text);
        const char *path = group->sites[0]->file;
        char *name = gh_site_name(group->sites[0]), *file = gh_safe_text(path ? path : "");
        fprintf(out, " is held by %s from %s%s%s.\n",
                gh_count_of_words(group->totals.live_blocks, of_mappings ? "mapping" : "block").text, name,
                path ? ", which maps " : "", file);
        free(file);
        free(name);
    }
}

void gh_print_holders(FILE *out, const struct gh_view *view) {
    enum { MIN_SAMPLES = 4 };
    const struct gh_snapshot *snapshot = view->snapshot;
    const uint64_t *parts = snapshot->rss.parts;
    uint64_t sampled_bytes = 0, mapped_bytes = 0; /* both resident */
    for (size_t i = 0; i < view->site_count; i++)
        *(view->sites[i].totals.is_mapping ? &mapped_bytes : &sampled_bytes) +=
            gh_site_held_bytes(&view->sites[i].totals);
    uint64_t live_bytes = gh_or_zero(gh_is_measured(snapshot->rss.total_bytes) ? parts[GH_PART_HEAP_LIVE]
                                                                               : snapshot->heap.live_bytes),
             pinned_bytes = gh_or_zero(parts[GH_PART_HEAP_PINNED]);
    uint64_t much_bytes = GH_MAX(GH_MIB, snapshot->rss.total_bytes / 10);
    bool has_pinned = sampled_bytes > 0 && pinned_bytes >= much_bytes,
         has_mapped = mapped_bytes >= much_bytes;
    bool has_live = sampled_bytes > 0 && live_bytes / MIN_SAMPLES >= snapshot->profile.sample_bytes &&
                    (!has_pinned || live_bytes >= pinned_bytes / 4) && live_bytes >= mapped_bytes / 10;
    if (has_live || has_pinned || has_mapped)
        fputc('\n', out);
    if (has_pinned) {
        struct gh_site_groups groups = gh_group_sites(view, GH_BY_PINNED);
        print_holders_of(out, &groups, GH_BY_PINNED, false, "pinned memory",
                         GH_MAX(pinned_bytes, groups.total_bytes));
        gh_site_groups_free(&groups);
    }
    struct gh_site_groups groups = gh_group_sites(view, GH_BY_RESIDENT);
    if (has_live)
        print_holders_of(out, &groups, GH_BY_RESIDENT, false, "live memory",
                         GH_MAX(live_bytes, sampled_bytes));
    uint64_t outside_bytes = gh_or_zero(parts[GH_PART_FILES]) + gh_or_zero(parts[GH_PART_SHARED]) +
                             gh_or_zero(parts[GH_PART_OTHER_ANONYMOUS]);
    if (has_mapped)
        print_holders_of(out, &groups, GH_BY_RESIDENT, true, "memory outside the heap",
                         GH_MAX(outside_bytes, mapped_bytes));
    gh_site_groups_free(&groups);
}
