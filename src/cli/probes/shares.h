/* Cheap figures of processes, from the kernel alone. */
#ifndef GH_CLI_PROBES_SHARES_H
#define GH_CLI_PROBES_SHARES_H

#include "cli/model/model.h"

#include <sys/types.h>

/* From /proc/PID/status, in microseconds whatever the size. All zeroes if the process has no memory left. */
struct gh_glance {
    uint64_t resident_bytes, anonymous_bytes, file_bytes, high_water_bytes;
};

/* -1 on failure. */
int gh_glance_open(pid_t pid);
/* `file` is from gh_glance_open, or -1 to open it for this once. */
struct gh_glance gh_glance_at(pid_t pid, int file);

/* A thread through which the process's memory can be reached, or 0. */
pid_t gh_live_thread(pid_t pid);

/* Whether the child runs in its parent's very memory, as between vfork and exec, or does not. Both are false
 * if the kernel will not say. */
bool gh_borrows_memory(pid_t child, pid_t parent);
bool gh_has_own_memory(pid_t child, pid_t parent);

/* Its changed pages that no other process shares; 0 if it cannot be read. This walks its page tables. */
uint64_t gh_written_bytes(pid_t pid);

/* One process's part in a sum. Unless `is_read`, the figures are read for it. */
struct gh_share {
    pid_t pid, parent;
    bool is_read;
    uint64_t rss_bytes, pss_bytes;
};

/* Sums the processes, with each page counted once. A process that ends hands its share of a page to the
 * others, and a fork takes some, so the sum is made again if either happened meanwhile, and in the end left
 * unmeasured. The time and the cgroup are the caller's to fill. */
struct gh_service_tick gh_sum_shares(struct gh_share *shares, size_t count);

/* The inode of its first socket other than a standard stream, or 0. */
uint64_t gh_first_socket(pid_t pid);

#endif
