/* The collector: reads the books and /proc of one process into a snapshot.
 *
 * It takes no lock of the target's, never stops it and never reads a block. It calls no malloc and needs
 * little stack, so the library runs the same code on itself. Between calls it holds no descriptor. One thread
 * at a time may use a collector. */
#ifndef GH_INSPECT_INSPECT_H
#define GH_INSPECT_INSPECT_H

#include "base/print.h"
#include "inspect/snapshot.h"
#include "inspect/source.h"

struct gh_collector;
struct gh_mappings;

/* A collector stays with that process, through exec too: if the PID is reused, the process counts as dead. */
enum gh_inspect_error gh_collector_open(int pid, struct gh_collector **collector);
/* For this process. The collector's own memory is left out of what it reports. */
enum gh_inspect_error gh_collector_open_self(const struct gh_root *root, struct gh_collector **collector);
/* For any other source. */
enum gh_inspect_error gh_collector_open_source(const struct gh_source *source,
                                               struct gh_collector **collector);
void gh_collector_close(struct gh_collector *collector);

/* For a reader that stays, and so must bound its memory. Call it before the first reading. The sites of
 * stacks after the first GH_MOST_KEPT_STACKS are then added to site 0, and count as dropped. */
enum { GH_MOST_KEPT_STACKS = 1 << 18 };
void gh_collector_limit_stacks(struct gh_collector *collector);

/* Does one job at a time beside the caller. */
struct gh_partner {
    void (*begin)(struct gh_partner *partner, void (*job)(void *), void *argument);
    void (*finish)(struct gh_partner *partner);
};
/* For readings during which a thread of the process waits; NULL for others. If that is its only thread, the
 * order of a reading does not matter, and the partner counts the heap while smaps is read. */
void gh_collector_set_partner(struct gh_collector *collector, struct gh_partner *partner);
/* Lets readings of a running process go without smaps where they can, as inspect/recount.h says. Who else has
 * its file pages is then as at the last reading that could not, or was not allowed to. */
void gh_collector_allow_recount(struct gh_collector *collector, bool is_allowed);

/* The snapshot is the collector's, and each call overwrites it; it is NULL on an error. Where the kernel's
 * parts can be read but the books cannot, the result is GH_INSPECT_OK and the snapshot's `books` says why. */
enum gh_inspect_error gh_collect(struct gh_collector *collector, enum gh_depth depth,
                                 struct gh_snapshot **snapshot);

/* The deepest reading that is due: site totals once a second, and a deep one as often as 5% of a core allows,
 * but at most once a second. */
enum gh_depth gh_collector_depth_due(const struct gh_collector *collector);

/* The control group that the process was last seen in, as it is now. It works after the process has ended,
 * which is when `oom_kills` tells why. */
struct gh_cgroup gh_collector_cgroup(struct gh_collector *collector);

/* Spares the first reading its search, if a root turns out to be there. */
void gh_collector_expect_root(struct gh_collector *collector, uintptr_t address);

const struct gh_source *gh_collector_source(const struct gh_collector *collector);
/* Those of the last reading. */
const struct gh_mappings *gh_collector_mappings(const struct gh_collector *collector);
/* 0 unless the last reading found a root of this layout. */
uintptr_t gh_collector_root_address(const struct gh_collector *collector);

/* Counts this process's blocks without /proc and without residency. The caller holds every lock of the heap.
 * Its only system calls are for scratch memory; false without any. */
bool gh_count_own_heap(const struct gh_root *root, struct gh_heap_snapshot *heap);

/* ---- The plain-text forms ---- */

/* The split of RSS, with the high-water mark, swap and the cgroup's limit. */
void gh_print_parts(struct gh_printer *printer, const struct gh_snapshot *snapshot);
/* The few sites with the most live and pinned bytes, as offsets in their modules. */
void gh_print_top_sites(struct gh_printer *printer, const struct gh_snapshot *snapshot);
/* Size classes and large blocks, with Scudo's labels. The blocks must have been counted. */
void gh_print_statistics(struct gh_printer *printer, const struct gh_heap_snapshot *heap);
/* The line of the option profile_memory; `number` counts the lines, and `elapsed_ms` is since the first. */
void gh_print_profile_line(struct gh_printer *printer, const struct gh_snapshot *snapshot,
                           uint64_t elapsed_ms, uint64_t number);

#endif
