/* Tells a signal that was sent to `run` alone from one that was sent to its whole process group, which the
 * command has then had already. The kernel does not say which it was. So an idle child stays in the group
 * with every signal blocked, and is asked whether it has the same one pending. */
#ifndef GH_CLI_LAUNCH_WITNESS_H
#define GH_CLI_LAUNCH_WITNESS_H

#include "base/compiler.h"

#include <sys/types.h>

struct gh_witness {
    pid_t pid; /* 0 if it could not be started; then it has seen nothing */
    int socket;
    int questions;
};

/* Call it with all signals blocked, and no other thread that takes locks. A plain wait never reports this
 * child. */
void gh_witness_start(struct gh_witness *witness);
bool gh_witness_saw(struct gh_witness *witness, int signal);
/* Any thread may call it, and more than once. False if it cannot be killed. */
bool gh_witness_stop(const struct gh_witness *witness);
/* Waits for its end, which takes a moment after it is stopped. */
void gh_witness_reap(const struct gh_witness *witness);

#endif
