#include "inspect/inspect.h"

#include <inttypes.h>
#include <string.h>

enum { BAR_CELLS = 20 };

static void print_part(struct gh_printer *printer, const char *label, uint64_t bytes, uint64_t total_bytes) {
    char size[GH_SIZE_TEXT];
    uint64_t percent = total_bytes ? (bytes * 100 + total_bytes / 2) / total_bytes : 0;
    uint64_t cells = (GH_MIN(percent, 100) * BAR_CELLS + 50) / 100;
    gh_print(printer, "  %-18s %9s %3" PRIu64 "%%%s", label, gh_format_size(size, bytes), percent,
             cells ? "  " : "");
    for (; cells > 0; cells--)
        gh_print(printer, "#");
    gh_print(printer, "\n");
}

static void print_size(struct gh_printer *printer, const char *label, uint64_t bytes) {
    char size[GH_SIZE_TEXT];
    if (gh_is_measured(bytes))
        gh_print(printer, ", %s %s", label, gh_format_size(size, bytes));
}

void gh_print_parts(struct gh_printer *printer, const struct gh_snapshot *snapshot) {
    const struct gh_rss *rss = &snapshot->rss;
    char size[GH_SIZE_TEXT];
    gh_print_text(printer, snapshot->name, strlen(snapshot->name));
    gh_print(printer, " (pid %d): %s resident\n\n", snapshot->pid, gh_format_size(size, rss->total_bytes));
    if (gh_is_measured(rss->heap_bytes) && !gh_is_measured(rss->parts[GH_PART_HEAP_LIVE]))
        print_part(printer, "heap", rss->heap_bytes, rss->total_bytes);
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        if (gh_is_measured(rss->parts[part]) && rss->parts[part] > 0)
            print_part(printer, gh_part_names[part].label, rss->parts[part], rss->total_bytes);

    gh_print(printer, "\n  threads %" PRIu64 " (%" PRIu64 " seen)", snapshot->threads_live,
             snapshot->threads_seen);
    print_size(printer, "high-water mark", rss->high_water_bytes);
    print_size(printer, "swap", snapshot->swap_bytes);
    print_size(printer, "cgroup limit", snapshot->cgroup.limit_bytes);
    gh_print(printer, "\n");
    if (rss->skew_bytes > rss->total_bytes / 100)
        gh_print(printer, "  RSS moved by %s while it was read.\n", gh_format_size(size, rss->skew_bytes));
    if (snapshot->books)
        gh_print(printer, "  The heap is not shown: %s.\n", gh_inspect_error_names[snapshot->books].meaning);
}

static uint64_t megabytes(uint64_t bytes) {
    return (bytes + GH_MIB / 2) / GH_MIB;
}

void gh_print_profile_line(struct gh_printer *printer, const struct gh_snapshot *snapshot,
                           uint64_t elapsed_ms, uint64_t number) {
    const struct gh_rss *rss = &snapshot->rss;
    gh_print(printer, "==%d== %" PRIu64 "s [%" PRIu64 "]: RSS %" PRIu64 " MB:", snapshot->pid,
             elapsed_ms / 1000, number, megabytes(rss->total_bytes));
    if (gh_is_measured(rss->heap_bytes) && !gh_is_measured(rss->parts[GH_PART_HEAP_LIVE]))
        gh_print(printer, " heap:%" PRIu64, megabytes(rss->heap_bytes));
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        if (gh_is_measured(rss->parts[part]))
            gh_print(printer, " %s:%" PRIu64, gh_part_names[part].name, megabytes(rss->parts[part]));
    if (gh_is_measured(snapshot->profile.depot_stacks))
        gh_print(printer, " stacks=%" PRIu64, snapshot->profile.depot_stacks);
    gh_print(printer, " threads=%" PRIu64 "/%" PRIu64 "\n", snapshot->threads_live, snapshot->threads_seen);
}
