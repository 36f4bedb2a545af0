/* What the finders share. docs/finding-a-leak.md and docs/fragmentation.md state their thresholds. */
#ifndef GH_CLI_ANALYSIS_FINDINGS_H
#define GH_CLI_ANALYSIS_FINDINGS_H

#include "cli/analysis/groups.h"
#include "cli/analysis/viewer.h"

struct gh_findings {
    const struct gh_view *view; /* the one that they are for; their evidence may come from another moment */
    struct gh_finding *items;
    size_t count, capacity;
};

/* Takes over the texts. `finding.site` may belong to any view of the same process. */
void gh_findings_add(struct gh_findings *findings, struct gh_finding finding);

/* To free: "At 31 s, " or "At mark 'loaded', ", or "Now " for a live process. */
char *gh_moment_opening(const struct gh_view *view);

/* Each judges the moment that it is given. The first looks back over the history from the last moment. */
void gh_find_growth(struct gh_findings *findings, const struct gh_view *last);
void gh_find_pinning(struct gh_findings *findings, const struct gh_view *view);
void gh_find_cold(struct gh_findings *findings, const struct gh_view *view);
void gh_find_skipped_release(struct gh_findings *findings, const struct gh_view *view);
void gh_find_thrashing(struct gh_findings *findings, const struct gh_view *view);

#endif
