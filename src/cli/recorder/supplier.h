/* The recorder's side of struct gh_supply. When every block is guarded, a growing heap spends up to half of
 * its time on new pages, and a thread of ours makes them on another core. */
#ifndef GH_CLI_RECORDER_SUPPLIER_H
#define GH_CLI_RECORDER_SUPPLIER_H

#include "cli/recorder/link.h"

struct gh_supplier;

/* NULL where it cannot help, as on one core. */
struct gh_supplier *gh_supplier_open(void);
void gh_supplier_close(struct gh_supplier *supplier);
/* Serves the process from now on if it orders pages, until it ends or calls exec. A process must have one
 * supplier at most. */
void gh_supplier_visit(struct gh_supplier *supplier, struct gh_link_place place);

#endif
