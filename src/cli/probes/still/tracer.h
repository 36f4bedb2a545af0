/* Where the steps of tracee.h run: a process of its own that shares our memory and descriptors.
 *
 * If we are killed it finishes its step and then ends, and its end lets every tracee go. Where only an
 * ancestor may trace, a thread has to do. One step runs at a time, while the caller waits. */
#ifndef GH_CLI_PROBES_STILL_TRACER_H
#define GH_CLI_PROBES_STILL_TRACER_H

#include "cli/probes/still/tracee.h"

struct gh_tracer;
typedef long gh_tracer_step(struct gh_traced *traced);

/* NULL, with errno, if it cannot be started. */
struct gh_tracer *gh_tracer_start(struct gh_traced *traced, bool is_thread);
/* Gives the step's result; or -ETIME if the tracer is gone, or was stuck and has been ended. */
long gh_tracer_run(struct gh_tracer *tracer, gh_tracer_step *step, uint64_t limit_ms);
/* Takes NULL too. */
void gh_tracer_end(struct gh_tracer *tracer);

#endif
