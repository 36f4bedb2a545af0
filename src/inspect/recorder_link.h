/* How a process calls its recorder: the library's side is src/entry/recorder.c, the other src/cli/recorder.
 *
 * A recorder listens on an abstract socket that its token names. `run` gives the token in the environment,
 * and `record` writes it into the process. For each call the process connects, sends one packet and waits for
 * the recorder to hang up. The recorder sends one byte when it starts to read, which lengthens the wait. */
#ifndef GH_INSPECT_RECORDER_LINK_H
#define GH_INSPECT_RECORDER_LINK_H

#include "base/print.h"

#include <sys/socket.h>
#include <sys/un.h>

/* "TOKEN:PID", both decimal. The process with that id is the one that `run` started. Where one `run` is under
 * another, the outer ones follow after commas. */
#define GH_RECORDER_VARIABLE "GLASSHEAP_RECORDER"

/* A packet is one of these, then a mark's label. */
enum gh_recorder_call { GH_CALL_START = 'S', GH_CALL_MARK = 'M', GH_CALL_EXIT = 'X' };
enum { GH_LABEL_MAX_BYTES = 1024 };

/* With the marks of profile/high.h, the only memory of a process that a recorder writes. A forked child
 * inherits it. */
struct gh_recorder_link {
    uint64_t attached_token; /* 0 unless `record` is attached */
    uint64_t sandboxed;      /* not 0: a seccomp filter may kill it for a call that it did not ask for */
    uint64_t marks_unsent;   /* the library's own count, since it started or forked */
};

GH_INLINE socklen_t gh_recorder_address(uint64_t token, struct sockaddr_un *address) {
    address->sun_family = AF_UNIX;
    address->sun_path[0] = '\0';
    size_t length = gh_format(address->sun_path + 1, sizeof address->sun_path - 1, "glassheap/%llx",
                              (unsigned long long)token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

#endif
