/* The entry points of an instrumented build: its start, its sampler thread and its reports. */
#ifndef GH_ACCESS_ENTRY_H
#define GH_ACCESS_ENTRY_H

#include "inspect/access_snapshot.h"

/* Prints the working set and the field report to the log. The allocator calls it. */
void gh_print_access_report(void);

/* Starts the thread, unless the options ask for no series. Again in a forked child. */
void gh_start_sampler(void);

/* Has each new block shown to the modes that have started. */
void gh_note_allocations(void);

/* Runs `glassheap cc FLAG PID` with its output in the printer's log, and its input from `write_input`. False
 * if it could not be run, or failed. */
typedef bool gh_input_writer(int file, const void *content);
bool gh_hand_over(struct gh_printer *printer, const char *flag, gh_input_writer *write_input,
                  const void *content);

/* Has the command name the sites. Prints only the curve if it cannot be run. */
void gh_print_miss_report(struct gh_printer *printer, const struct gh_miss_books *books);
/* Has the glassheap command name the fields, since that takes libdw. Prints offsets if it cannot be run. */
void gh_print_field_report(struct gh_printer *printer, const struct gh_field_counts *counts);

#endif
