/* Keeps the last glance at workers that climb fast. A forked worker mostly ends by _exit, which takes its
 * high-water mark along, and the recorder's own thread may be in a long reading just then. So a thread that
 * does nothing else looks at them every 2 ms. Only the recorder's thread calls these. */
#ifndef GH_CLI_RECORDER_LOOKOUT_H
#define GH_CLI_RECORDER_LOOKOUT_H

#include "cli/probes/shares.h"

struct gh_lookout;

struct gh_lookout *gh_lookout_open(void);
void gh_lookout_close(struct gh_lookout *lookout);

/* Watches the process for the next 200 ms, if there is room for it. */
void gh_lookout_watch(struct gh_lookout *lookout, pid_t pid);
/* Stops watching it. Gives the last glance that found memory, or zeroes. */
struct gh_glance gh_lookout_take(struct gh_lookout *lookout, pid_t pid);

#endif
