/* What a view makes of a scan for lost blocks, and of the misuse that ended its process. */
#ifndef GH_CLI_ANALYSIS_SCANS_H
#define GH_CLI_ANALYSIS_SCANS_H

#include "cli/analysis/view.h"

/* NULL if the view has no such site. Only for a view whose snapshot has leaks or damage. */
const struct gh_view_site *gh_view_site(const struct gh_view *view, uint64_t site_id);

/* The lost groups of one line of the program, or one group that has no site. */
struct gh_loss {
    const struct gh_view_site *site; /* may be NULL */
    struct gh_lost_group sum;        /* its size and type are those that all its groups share */
};
/* To free; the largest first. `scanned` has a scan of its own. */
struct gh_loss *gh_list_losses(const struct gh_view *scanned, size_t *count);
/* To free, and safe: "2000-byte blocks", "Session (48 bytes each)", or "blocks of several sizes". */
char *gh_lost_kind_words(const struct gh_lost_group *group);

/* What became of the blocks of some sites. The bytes are estimates. */
struct gh_fate {
    uint64_t live_bytes, lost_bytes;
    const char *held_by; /* the one holder that has most of them; or NULL */
    uint64_t held_bytes; /* by that */
};
struct gh_fate gh_fate_of(const struct gh_view_site *const *sites, size_t count);

#endif
