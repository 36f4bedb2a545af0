/* What `serve` answers. Every route only reads, and none has a block's contents or a command line. */
#ifndef GH_CLI_OUTPUTS_SERVE_ROUTES_H
#define GH_CLI_OUTPUTS_SERVE_ROUTES_H

#include "cli/analysis/fleet.h"
#include "cli/outputs/serve/http.h"

enum { GH_ROUTE_COUNT = 4 };

/* Starts zeroed but for `fleet`. Each route keeps its last answer, which requests for the same reading share.
 */
struct gh_routes {
    struct gh_fleet *fleet;
    struct gh_kept_answer {
        struct MHD_Response *response;
        unsigned status;
        uint64_t reading;
        pid_t pid;
    } kept[GH_ROUTE_COUNT];
};

enum MHD_Result gh_routes_answer(struct gh_routes *routes, struct MHD_Connection *connection,
                                 const char *method, const char *path);
void gh_routes_close(struct gh_routes *routes);

#endif
