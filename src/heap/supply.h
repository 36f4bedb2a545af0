/* The supply of pages to spans, runs and large blocks: takes units from the pool, has busy ones faulted in
 * ahead, and returns what exceeds the allowance to the kernel.
 *
 * Call these with no lock held; they may make system calls. */
#ifndef GH_HEAP_SUPPLY_H
#define GH_HEAP_SUPPLY_H

#include "heap/pool.h"

/* `dense` promises that every page is about to be written. */
bool gh_supply_take(unsigned units, bool dense, struct gh_extent *extent);
bool gh_supply_take_next(uintptr_t base, unsigned units, struct gh_extent *extent);
/* Units that held blocks of a class; it counts as that class's attempt to release. */
void gh_supply_give(const struct gh_extent *extent, unsigned size_class);

/* Pages that are not resident are about to be used: retained ones that could not serve make room. */
void gh_supply_note_fresh(size_t bytes);
/* The same for a span's released pages. Retained units could have served, so even earned ones make room:
 * using them instead would leave ever more spans with a few blocks each. */
void gh_supply_note_regained(size_t bytes);
/* After retained memory has grown: releases what is above the allowance. False if nothing was. */
bool gh_supply_enforce_allowance(void);
/* Releases retained memory until at most `kept_bytes` is left. */
void gh_supply_trim(size_t kept_bytes);

/* Makes the units read as zeroes and, if the kernel agrees, not resident. */
void gh_supply_clean(struct gh_extent *extent);

#endif
