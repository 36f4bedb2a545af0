/* Turns the stacks of new sites into frames, on a thread of its own: debug information can take seconds to
 * load, and a peak does not wait for that. Only the recorder's thread calls these, and only it writes. */
#ifndef GH_CLI_RECORDER_STACKS_H
#define GH_CLI_RECORDER_STACKS_H

#include "cli/recorder/recorder.h"
#include "cli/recording/writer.h"

struct gh_stacks;

/* How much of one program's sites and modules has been handed over. Starts zeroed. */
struct gh_stacks_progress {
    bool *has_site; /* by id; the caller frees it */
    size_t site_capacity, modules;
    bool has_crash;
};

struct gh_stacks *gh_stacks_open(gh_crash_listener *tell_crash);
/* After the writer is closed, since that keeps the frames' addresses. Drops what is not done. */
void gh_stacks_close(struct gh_stacks *stacks);

/* Quick. Call it while the process lives. */
void gh_stacks_hold_modules(struct gh_stacks *stacks, const struct gh_snapshot *snapshot,
                            struct gh_stacks_progress *progress);
/* Takes the sites that have got their first sample: guarding every block adds very many that never do. Where
 * half a million are waiting already, it first writes some of those. */
void gh_stacks_add(struct gh_stacks *stacks, struct gh_writer *writer, uint64_t process_id,
                   const struct gh_snapshot *snapshot, struct gh_stacks_progress *progress);
/* Lets go of the files of processes that have ended. Call it a few times a second. */
void gh_stacks_tidy(struct gh_stacks *stacks);
/* Writes what is done and what gets done, for `wait_ms` or a short while. Gives how many sites remain. */
size_t gh_stacks_store(struct gh_stacks *stacks, struct gh_writer *writer, uint64_t wait_ms);
/* Names generated code from the perf maps as they are at the end, after which no stack may be added. False if
 * sites remain. */
bool gh_stacks_finish(struct gh_stacks *stacks, struct gh_writer *writer);

#endif
