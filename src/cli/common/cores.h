/* A thread is often woken on the core of its waker while another is idle, above all in a virtual machine. The
 * two then take turns for milliseconds. These part them, within the cores that we may use. */
#ifndef GH_CLI_COMMON_CORES_H
#define GH_CLI_COMMON_CORES_H

#include <pthread.h>
#include <sys/types.h>

/* Moves the calling thread, once, if the process waits for its core. */
void gh_make_way_for(pid_t pid);
/* From now on, `thread` runs on the caller's cores but for the one that the caller is on. */
void gh_keep_off_this_core(pthread_t thread);

#endif
