/* How a process calls its recorder: the library's side is src/entry/recorder.c, the other src/cli/recorder.
 *
 * A call lies in the process's own memory, which the recorder reads and writes anyway. The caller fills a
 * free entry, rings the bell of base/bell_words.h, and sleeps until the entry is answered. It gives up
 * when the recorder is not at its post, or has twice looked at its whole tree without finding the call.
 *
 * A recorder is known by its token. `run` gives that in the environment, and `record` writes it in here. */
#ifndef GH_INSPECT_RECORDER_LINK_H
#define GH_INSPECT_RECORDER_LINK_H

#include "base/compiler.h"

/* "TOKEN:PID", both decimal. The process with that id is the one that `run` started. Where one `run` is under
 * another, the outer ones follow after commas. */
#define GH_RECORDER_VARIABLE "GLASSHEAP_RECORDER"
/* The file of the library on which that recorder listens. */
#define GH_BELL_VARIABLE "GLASSHEAP_RECORDER_LIBRARY"
/* Set if that recorder scans for lost blocks. Even the smallest process then calls at its exit. */
#define GH_SCAN_VARIABLE "GLASSHEAP_RECORDER_SCANS"

enum gh_recorder_call { GH_CALL_START = 'S', GH_CALL_MARK = 'M', GH_CALL_EXIT = 'X', GH_CALL_MISUSE = 'C' };
enum { GH_LABEL_MAX_BYTES = 1024, GH_LINK_CALLS = 4, GH_LEASE_MS = 2000 };
/* A caller waits less far below its `live_stack` than this, and the frame of a signal is larger. */
enum { GH_CALL_STACK_BYTES = 1024 };

struct gh_link_call {
    uint64_t token;  /* of the recorder that is meant; 0 in a free entry */
    uint64_t number; /* differs for each call; not 0 once the rest is filled in */
    /* The caller's stack from here up has all that it will use again: its registers hold only leftovers. */
    uint64_t live_stack;
    uint64_t
        stack_after_main; /* if main has returned, the same for the end of what exit has put there; else 0 */
    const char *label;
    uint32_t label_bytes;
    uint32_t kind; /* enum gh_recorder_call */
    /* The recorder writes the number here when it starts to read, and when the caller may go on. */
    uint64_t taken, answered;
    uint64_t named; /* and before that here, if it has put the misuse on the caller's standard error */
};

/* Until that time by gh_now_ms, the recorder looks for calls even if it hears no bell. It renews the lease
 * for as long as it works. */
struct gh_link_lease {
    uint64_t token; /* 0 if there is no such recorder */
    uint64_t until_ms;
};
enum { GH_LEASE_RUN, GH_LEASE_RECORD, GH_LEASES };

/* With the marks of profile/high.h, the only memory of a process that a recorder writes. A forked child
 * inherits the leases. */
struct gh_recorder_link {
    struct gh_link_lease leases[GH_LEASES];
    uint64_t marks_unsent; /* the library's own count, since it started or forked */
    struct gh_link_call calls[GH_LINK_CALLS];
};

#endif
