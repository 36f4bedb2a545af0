/* Downloads by build id from the servers in DEBUGINFOD_URLS, through elfutils' client and into its cache.
 *
 * The client brings curl with it, so it is loaded at the first download. A download can take minutes, so only
 * a thread that has allowed it makes one, and no thread does for which a recorded program may wait. */
#ifndef GH_CLI_SYMBOLS_DEBUGINFOD_H
#define GH_CLI_SYMBOLS_DEBUGINFOD_H

#include "base/compiler.h"

bool gh_debuginfod_is_set(void);
/* For the calling thread. Unless it is quiet, slow downloads and failures are said. */
void gh_debuginfod_allow(bool is_quiet);

/* The path, to free, of the debug file or else of the module itself; or NULL. After a server has stalled, or
 * while SIGINT or SIGTERM is pending, nothing more is asked for. `name` is for messages. */
char *gh_debuginfod_fetch(const uint8_t *build_id, size_t build_id_bytes, bool wants_debug, const char *name);

#endif
