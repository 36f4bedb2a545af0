/* How the named holders of two scans differ. */
#ifndef GH_CLI_ANALYSIS_HOLDER_CHANGES_H
#define GH_CLI_ANALYSIS_HOLDER_CHANGES_H

#include "inspect/scan_snapshot.h"

struct gh_holder_change {
    char *path;        /* "server > server.sessions (std::map)" */
    uint64_t bytes[2]; /* retained before and after; unmeasured if that scan may have summed it with others */
    bool is_by_one_part; /* a holder below it has the same change */
};

struct gh_holder_changes {
    struct gh_holder_change *items; /* the largest change first */
    size_t count;
};

/* Addresses and thread ids differ from run to run. So the mappings of one name are one holder, and so are the
 * stacks of all threads but the main one. */
struct gh_holder_changes gh_compare_holders(const struct gh_leaks *before, const struct gh_leaks *after);
void gh_holder_changes_free(struct gh_holder_changes *changes);

#endif
