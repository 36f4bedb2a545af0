/* Which pages of a process were touched, from the kernel's referenced bits. The process needs no library.
 *
 * A meter stays with its process: if the PID is reused, the process counts as ended. */
#ifndef GH_CLI_PROBES_COLD_METER_H
#define GH_CLI_PROBES_COLD_METER_H

#include "base/compiler.h"

#include <sys/types.h>

struct gh_wss_mapping {
    uint64_t start, end;
    char permissions[5];
    char *name; /* safe to print; empty for anonymous memory */
    uint64_t resident_bytes, touched_bytes;
    uint64_t huge_bytes; /* of the resident, in pages that count as touched only as a whole */
};

/* Starts zeroed. */
struct gh_wss_reading {
    struct gh_wss_mapping *mappings; /* those with resident pages, the most touched first */
    size_t count, capacity;
    uint64_t resident_bytes, touched_bytes, huge_bytes;
    uint64_t
        hugetlb_bytes;  /* left out of all the others: the kernel does not say whether they were touched */
    uint64_t window_ms; /* since the bits were cleared */
};

struct gh_wss_meter {
    int process_folder; /* /proc/PID */
    uint64_t cleared_ms;
    bool is_exact; /* or else a page that stays in the TLB throughout a window counts as untouched */
};

/* These give 0 or an errno value, which is ESRCH once the process has ended. */
int gh_wss_open(struct gh_wss_meter *meter, pid_t pid);
int gh_wss_clear(struct gh_wss_meter *meter);
int gh_wss_read(const struct gh_wss_meter *meter, struct gh_wss_reading *reading);

void gh_wss_close(struct gh_wss_meter *meter);
void gh_wss_free_reading(struct gh_wss_reading *reading);

#endif
