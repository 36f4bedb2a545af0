/* The threads of a traced process, and what the tracer does with them.
 *
 * All of this runs in the tracer (tracer.h), so it calls no malloc and leaves errno alone. It never waits for
 * a tracee: a wait would take a signal out of its stop, to be lost if the tracer died. */
#ifndef GH_CLI_PROBES_STILL_TRACEE_H
#define GH_CLI_PROBES_STILL_TRACEE_H

#include "base/print.h"
#include "inspect/mappings.h"

#include <sys/user.h>

enum { GH_VECTOR_WORDS = 337 }; /* up to the end of AVX-512's registers */

struct gh_tracee {
    uint64_t id;
    enum { GH_TRACEE_NEW, GH_TRACEE_ASKED, GH_TRACEE_STOPPED, GH_TRACEE_GONE } state;
    int signal; /* that it was about to take */
    bool is_job_stopped;
    uint64_t asked_ns;
    uint64_t shortened_ns;       /* when its timeout was, or 0 */
    uint64_t blocked_ns, sleeps; /* when its timed call began to wait, or 0; and its sleeps until then */
    uint64_t thread_pointer;
    struct user_regs_struct registers; /* as it stopped */
    uint64_t vectors[GH_VECTOR_WORDS];
};

struct gh_traced {
    struct gh_source source;
    struct gh_scan_code code;
    const struct gh_mappings *mappings; /* from before the stop */
    struct gh_buffer tracees;           /* struct gh_tracee */
    struct gh_buffer ids, known_ids;    /* uint64_t, in order */
    struct gh_lines lines;
    int task;            /* a thread that is stopped */
    int late_task;       /* one that would not stop */
    int copy, keeper;    /* the copy, and the thread that waits for it; or 0 */
    int memory, pagemap; /* descriptors of the copy's */
    uint64_t stopped_ns, released_ns;
};

/* Each gives 0 or a negated error. */

/* Stops every thread, and mends the system calls that this cuts short. */
long gh_traced_stop(struct gh_traced *traced);
/* Of a stopped process. -EPERM if no thread may make it. */
long gh_traced_copy(struct gh_traced *traced);
long gh_traced_release(struct gh_traced *traced);

/* ---- Between the files of the tracer ---- */

/* Gives the stop's `si_code`, and sets `*signal` if that is a signal's delivery. Or gives -ESRCH or -ETIME,
 * which no stop does. */
long gh_await_stop(struct gh_traced *traced, int task, uint64_t limit_ms, int *signal);
/* The text after `key` on its line of a thread's file, which lasts until the next call; or NULL. */
char *gh_task_fact(struct gh_traced *traced, uint64_t task, const char *file, const char *key);
bool gh_task_is_filtered(struct gh_traced *traced, uint64_t task);
/* Whether a system call from our library would raise SIGSYS, as under Wine. Linux says so from 6.4. */
bool gh_task_is_dispatched(uint64_t task);
bool gh_task_write(uint64_t task, uint64_t address, const void *bytes, size_t count);

/* The kernel's codes for a call that is to be made again. */
enum {
    GH_RESTART = 512,
    GH_RESTART_ALWAYS = 513,
    GH_RESTART_UNLESS_HANDLED = 514,
    GH_RESTART_FROM_BLOCK = 516
};

/* Before the stop: notes since when each thread has waited. */
void gh_calls_time(struct gh_traced *traced);
void gh_call_mend(struct gh_traced *traced, struct gh_tracee *tracee);
/* At the end of the stop: takes its length off a timeout too. */
void gh_call_catch_up(struct gh_traced *traced, const struct gh_tracee *tracee);

#endif
