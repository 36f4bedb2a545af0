/* The field report of a program that runs alone. */
#include "access/entry.h"
#include "base/sys.h"

static bool write_counts(int file, const void *content) {
    const struct gh_field_counts *counts = content;
    struct gh_counts_header header = {GH_COUNTS_STAMP, *counts, gh_access_books.misses != 0};
    return gh_write_all(file, &header, sizeof header) &&
           gh_write_all(file, counts->modules, counts->module_count * sizeof *counts->modules) &&
           gh_write_all(file, counts->groups, counts->group_count * sizeof *counts->groups) &&
           gh_write_all(file, counts->counters, counts->counter_count * sizeof *counts->counters) &&
           gh_write_all(file, counts->spreads, counts->spread_count * sizeof *counts->spreads) &&
           gh_write_all(file, counts->bursts, counts->burst_count * sizeof *counts->bursts);
}

void gh_print_field_report(struct gh_printer *printer, const struct gh_field_counts *counts) {
    if (gh_hand_over(printer, "--name-fields", write_counts, counts))
        return;
    gh_print(printer,
             "glassheap: the glassheap command could not be run, so fields are shown as offsets; put "
             "it on PATH, or use `glassheap run`\n");
    gh_print_field_offsets(printer, (int)GH_SYSCALL(SYS_getpid), counts);
}
