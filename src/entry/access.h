/* What the rest of the library's entry points need of an instrumented build. */
#ifndef GH_ENTRY_ACCESS_H
#define GH_ENTRY_ACCESS_H

/* Prints the working set and the field report to the log, as __esan_report does. Nothing in a plain build. */
void gh_print_access_report(void);

#endif
