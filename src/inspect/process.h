/* What the kernel says of a process as a whole: who it is, whether it lives, its threads, and why it cannot
 * be read. */
#ifndef GH_INSPECT_PROCESS_H
#define GH_INSPECT_PROCESS_H

#include "inspect/buffer.h"
#include "inspect/lines.h"
#include "inspect/snapshot.h"

struct gh_process {
    char state;
    bool is_forked, is_ending;
    int parent_pid;
    uint64_t cpu_ticks;
    uint64_t threads;                 /* that have not ended */
    uint64_t started_ticks;           /* since boot: with the PID, it names the process */
    uint64_t code_start, stack_start; /* exec changes them, unless addresses are not randomised */
};

/* If the first thread has ended and others live on, it moves the source to one of those. */
enum gh_inspect_error gh_process_read(struct gh_process *process, struct gh_source *source,
                                      struct gh_lines *lines);
/* Whether the source's thread has begun to end, or cannot be asked. */
bool gh_process_is_ending(const struct gh_source *source, struct gh_lines *lines);
/* Fills the snapshot's name, command, times and high-water mark. */
void gh_process_describe(const struct gh_process *process, const struct gh_source *source,
                         struct gh_lines *lines, struct gh_snapshot *snapshot);
/* The ids of its threads, as uint64_t, in order. */
bool gh_process_list_threads(const struct gh_source *source, struct gh_lines *lines, struct gh_buffer *ids);
/* The cause of a negated error from the source. */
enum gh_inspect_error gh_process_explain(const struct gh_source *source, struct gh_lines *lines, long error);

#endif
