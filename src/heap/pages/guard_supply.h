/* The heap's side of struct gh_supply: cells among the holes that a recorder gives their pages ahead of need.
 * The heap never waits for one. Callers hold the lock of the guarded blocks. */
#ifndef GH_HEAP_PAGES_GUARD_SUPPLY_H
#define GH_HEAP_PAGES_GUARD_SUPPLY_H

#include "heap/layout.h"

/* Once in each process. A fork must wipe `room`. */
void gh_supply_start(struct gh_supply *room, int descriptor, uint64_t device, uint64_t inode);
/* Counts a cell that needs a new page. Gives whether it is time for an order. */
bool gh_supply_runs_low(void);
/* GH_SUPPLY_CELLS cells that no block has had. They are the recorder's until it has delivered them. */
void gh_supply_order(uintptr_t first_cell);
/* A cell with a page of zeroes, or 0. */
uintptr_t gh_supply_take(void);

#endif
