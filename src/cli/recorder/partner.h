/* A second thread for the collector. A process that waits for its reading leaves a core free. */
#ifndef GH_CLI_RECORDER_PARTNER_H
#define GH_CLI_RECORDER_PARTNER_H

#include "inspect/inspect.h"

/* A job that the thread has not begun by the time it is needed is done by the caller, as is every job if no
 * thread can be started. */
struct gh_partner *gh_partner_open(void);
/* Starts its thread, which the first job would otherwise wait for. */
void gh_partner_prepare(struct gh_partner *partner);
/* Its thread ends, and nobody waits for that. */
void gh_partner_dismiss(struct gh_partner *partner);
void gh_partner_close(struct gh_partner *partner);
/* The CPU time of the jobs that the thread has done since the last call. */
uint64_t gh_partner_take_cost_us(struct gh_partner *partner);

#endif
