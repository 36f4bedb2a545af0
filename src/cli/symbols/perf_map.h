/* /tmp/perf-PID.map, in which a JIT compiler lists its code as lines of "START SIZE NAME".
 *
 * Anyone can put a file there. It is read only if it is a regular file with one name, of the process's user
 * or root, and written while the process lived. Memory does not follow its size, and time is bounded. */
#ifndef GH_CLI_SYMBOLS_PERF_MAP_H
#define GH_CLI_SYMBOLS_PERF_MAP_H

#include "cli/symbols/symbols.h"

#include <sys/stat.h>

/* Of the time at which a process started. */
enum { GH_CLOCK_SLACK_SECONDS = 2 };

struct gh_perf_map {
    int folder;    /* the process's /tmp, which this keeps in reach after its end; -1 if that is ours too */
    pid_t own_pid; /* in its own namespace; 0 if its /tmp is out of reach */
    uid_t user;
    time_t since, until; /* `until` is 0 unless the process is known to have ended */
    struct stat status;  /* at the last reading */
};

/* False if the process is gone. The map is then the one in our /tmp that `user` has written `since`. */
bool gh_perf_map_open(struct gh_perf_map *map, pid_t pid, uid_t user, time_t since);
void gh_perf_map_close(struct gh_perf_map *map);
bool gh_perf_map_changed(const struct gh_perf_map *map);

/* Fills in the frames, which are in the order of their addresses: each gets a `function` or a `why_unnamed`.
 * Of the lines that cover an address, the last counts. `function` and `file` are the caller's to free. */
void gh_perf_map_name(struct gh_perf_map *map, struct gh_frame *frames, size_t count);

#endif
