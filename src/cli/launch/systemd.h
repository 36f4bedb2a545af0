/* Lets the command be a service of systemd, which takes `run` for the service's main process.
 *
 * The variables that name that process are made to name the command. Its notifications go through us, since
 * by default systemd hears the main process alone. Those of its descendants go on through an idle child, so
 * that NotifyAccess= judges them as it would without us. */
#ifndef GH_CLI_LAUNCH_SYSTEMD_H
#define GH_CLI_LAUNCH_SYSTEMD_H

#include "base/compiler.h"

#include <sys/types.h>

struct gh_relay;

/* NULL where there is no NOTIFY_SOCKET, and after a failure, which it says. The others take NULL too. */
struct gh_relay *gh_relay_open(void);
/* In the child of `run`, before exec. */
void gh_hand_over_service(const struct gh_relay *relay, pid_t run);
/* Call it with all signals blocked. */
void gh_relay_start(struct gh_relay *relay, pid_t command);
/* First passes on what has been sent. */
void gh_relay_close(struct gh_relay *relay);

#endif
