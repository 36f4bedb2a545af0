/* Stands in for the command towards whoever started `run`: passes signals on, stops when it is stopped, and
 * ends as it ended. It has a thread of its own, so that none of this waits for a reading.
 *
 * The command stays in our process group and keeps the terminal, so the shell's job control works on both. */
#ifndef GH_CLI_LAUNCH_SUPERVISOR_H
#define GH_CLI_LAUNCH_SUPERVISOR_H

#include "cli/launch/witness.h"

#include <pthread.h>
#include <signal.h>

struct gh_supervisor {
    /* As `run` was started, for the command to inherit. */
    sigset_t original_mask;
    struct sigaction original_child_action;
    unsigned long original_set_id_action[4]; /* as the kernel has it */

    sigset_t early; /* may have come to the group before the child was in it */
    pid_t child;
    bool follow;
    struct gh_witness witness;
    int endings[2]; /* a pipe of struct gh_child_end; closed when the run is over */
    pthread_t thread;
    bool has_thread;

    /* The thread's own, until it is joined. */
    bool child_has_ended, child_is_stopped, is_over;
    int wait_status;
    int stop_request; /* a stop signal that we have had since we last ran on */
    int interrupts;   /* since the command ended */
};

struct gh_child_end {
    pid_t pid;
    int wait_status;
};

/* Blocks every signal and makes this process a subreaper. False, with errno, on failure. */
bool gh_supervisor_prepare(struct gh_supervisor *supervisor);
/* In the child, before exec. */
void gh_supervisor_restore_signals(const struct gh_supervisor *supervisor);
/* As soon as there is a child. These are passed on in any case: it has had no time to set a handler. */
void gh_supervisor_note_early_signals(struct gh_supervisor *supervisor);
/* Undoes gh_supervisor_prepare, before an exec in this process. */
void gh_supervisor_cancel(const struct gh_supervisor *supervisor);
/* False, once it has said so, if no thread can be had. gh_supervisor_join then does the work. */
bool gh_supervisor_start(struct gh_supervisor *supervisor, pid_t child, bool follow);
void gh_supervisor_join(struct gh_supervisor *supervisor);
/* Dies of the signal that the command died of, or exits as it did. If it returns, that is the status. */
int gh_end_like(int wait_status);

#endif
