/* A running service: processes that it was given or finds through a cgroup or a pid file, and their
 * descendants as they come and go.
 *
 * A descendant stays once it has been seen, even if its parent ends. A view lasts until the next reading. */
#ifndef GH_CLI_ANALYSIS_FLEET_H
#define GH_CLI_ANALYSIS_FLEET_H

#include "cli/analysis/view.h"

struct gh_member {
    pid_t pid;
    uint64_t start_ticks;
    struct gh_viewer *viewer;      /* NULL until it could be opened */
    const struct gh_view *view;    /* NULL if the last reading failed */
    enum gh_inspect_error problem; /* the last that was reported */
};

/* Starts zeroed but for the first group. */
struct gh_fleet {
    size_t limit;
    /* Optional: a process that the caller reads. It counts in `sum`, and its descendants are members. Such a
     * fleet says nothing, borrows `symbols`, and reads only as deeply as the collector's budget allows. */
    const struct gh_view *above;

    char *cgroup, *pidfile;     /* a group's path and a file, read again each time; or NULL */
    struct gh_service_tick sum; /* of all of them, also those past the limit */
    struct gh_member *members;  /* those that were given come first */
    size_t count, capacity;
    size_t omitted; /* descendants past the limit */
    struct gh_symbols *symbols;
    uint64_t readings;
    uint64_t fresh_until_ms;
};

/* Says what is wrong and gives false if the process cannot be read at all. */
bool gh_fleet_add(struct gh_fleet *fleet, pid_t pid);
/* Each says what is wrong and gives false if the path can never name a service. `gh_fleet_close` frees it. */
bool gh_fleet_follow_cgroup(struct gh_fleet *fleet, const char *path);
bool gh_fleet_follow_pidfile(struct gh_fleet *fleet, const char *path);
/* Reads every process again, unless the last reading is recent enough to share. */
void gh_fleet_refresh(struct gh_fleet *fleet);
const struct gh_member *gh_fleet_find(const struct gh_fleet *fleet, pid_t pid);
void gh_fleet_close(struct gh_fleet *fleet);

#endif
