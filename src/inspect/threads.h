/* Counts the threads that a process has, and has had.
 *
 * The kernel keeps no such history. The heap counts each thread that allocates, and the collector each one
 * that it meets. A thread that lives between two readings and never allocates goes unseen. */
#ifndef GH_INSPECT_THREADS_H
#define GH_INSPECT_THREADS_H

#include "inspect/buffer.h"
#include "inspect/lines.h"
#include "inspect/snapshot.h"

/* All zeroes is a new one. Its count includes the library's own threads. */
struct gh_threads {
    struct gh_buffer ids, earlier_ids; /* uint64_t, in order */
    uint64_t met;
};

/* Lists the present threads in `ids`. */
void gh_threads_list(struct gh_threads *threads, const struct gh_source *source, struct gh_lines *lines);
/* After the heap's counters: fills `threads_live` and `threads_seen`, without the `helpers` among the `live`.
 */
void gh_threads_count(struct gh_threads *threads, uint64_t live, uint64_t helpers,
                      struct gh_snapshot *snapshot);
void gh_threads_free(struct gh_threads *threads);

#endif
