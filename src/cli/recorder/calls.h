/* The recorder's side of inspect/recorder_link.h: its sockets, and the link in a process's memory. */
#ifndef GH_CLI_RECORDER_CALLS_H
#define GH_CLI_RECORDER_CALLS_H

#include "inspect/inspect.h"
#include "inspect/recorder_link.h"

struct gh_caller {
    int socket;
    pid_t pid; /* as the kernel says, and in the recorder's namespace */
    enum gh_recorder_call call;
    char label[GH_LABEL_MAX_BYTES + 1];
};

struct gh_switchboard;

/* NULL, with errno set, on failure. */
struct gh_switchboard *gh_switchboard_open(void);
void gh_switchboard_close(struct gh_switchboard *board);
uint64_t gh_switchboard_token(const struct gh_switchboard *board);

/* Sleeps until there may be a call, either descriptor is readable or the time is up. Gives whether the
 * first is readable. */
bool gh_switchboard_wait(struct gh_switchboard *board, int descriptor, int bell, uint64_t timeout_ms);
/* The next call of those that the last wait found. End each with gh_caller_release. */
bool gh_switchboard_next(struct gh_switchboard *board, struct gh_caller *caller);
/* Says that reading begins. False if the caller has stopped waiting. */
bool gh_caller_answer(const struct gh_caller *caller);
void gh_caller_release(const struct gh_caller *caller);

/* An abstract socket is reachable from its own network namespace only. If `pid` is in another, and we have
 * the right to enter it, this listens there too, until gh_switchboard_leave. */
void gh_switchboard_reach(struct gh_switchboard *board, pid_t pid);
void gh_switchboard_leave(struct gh_switchboard *board, pid_t pid);

/* Each gives false if the process's memory cannot be written. */
bool gh_link_attach(pid_t pid, uintptr_t root_address, uint64_t token);
bool gh_link_set_sandboxed(pid_t pid, uintptr_t root_address);
bool gh_link_set_marks(pid_t pid, uintptr_t root_address, const struct gh_high_marks *marks);
bool gh_link_set_fork_marks(pid_t pid, uintptr_t root_address, const struct gh_fork_marks *marks);
/* 0 if the process has no root at that address. */
uint64_t gh_link_marks_unsent(pid_t pid, uintptr_t root_address);
/* False if the process has no root at that address. */
bool gh_link_read_high(pid_t pid, uintptr_t root_address, struct gh_high_books *high);
/* Leaves another recorder's token in place. */
void gh_link_detach(pid_t pid, uintptr_t root_address, uint64_t token);
bool gh_link_is_attached(pid_t pid, uintptr_t root_address, uint64_t token);
/* Whether it has seccomp filters beyond the recorder's own. */
bool gh_is_sandboxed(pid_t pid);

#endif
