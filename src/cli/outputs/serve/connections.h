/* Time limits on connections, so that clients that send or read slowly cannot keep a scraper out.
 *
 * The library's own limit will not do: one byte resets it, and it runs while we read a large heap, so it
 * would drop the very request that waits for the reading. */
#ifndef GH_CLI_OUTPUTS_SERVE_CONNECTIONS_H
#define GH_CLI_OUTPUTS_SERVE_CONNECTIONS_H

#include "base/compiler.h"
#include "cli/outputs/serve/http.h"

enum { GH_MOST_CONNECTIONS = 64, GH_EXPIRY_CHECK_MS = 250 };

/* Starts zeroed. */
struct gh_connections {
    struct gh_connection {
        struct MHD_Connection *handle;
        uint64_t age_ms;
        bool answered;
    } open[GH_MOST_CONNECTIONS];
    size_t count;
    uint64_t checked_ms;
};

/* For MHD_OPTION_NOTIFY_CONNECTION, with a struct gh_connections. */
void gh_connections_notify(void *connections, struct MHD_Connection *handle, void **unused,
                           enum MHD_ConnectionNotificationCode event);
void gh_connections_note_answer(struct gh_connections *connections, const struct MHD_Connection *handle);
/* Ends those that are past their limit. Call it at least every GH_EXPIRY_CHECK_MS. */
void gh_connections_expire(struct gh_connections *connections);

#endif
