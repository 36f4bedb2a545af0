/* A thread is often woken on the core of its waker while another is idle, above all in a virtual machine. The
 * two then take turns for milliseconds. */
#ifndef GH_CLI_COMMON_CORES_H
#define GH_CLI_COMMON_CORES_H

#include <pthread.h>
#include <sys/types.h>

/* Moves the calling thread, once, if the process waits for its core and all others are idle. */
void gh_make_way_for(pid_t pid);
/* Signals the condition on which the thread sleeps. The kernel would often wake it on the caller's core,
 * where it last ran, although another has just fallen idle. It does not stay bound. */
void gh_wake_on_other_core(pthread_t thread, pthread_cond_t *condition);

#endif
