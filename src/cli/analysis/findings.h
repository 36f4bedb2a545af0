/* What the finders share. docs/finding-a-leak.md and docs/fragmentation.md state their thresholds. */
#ifndef GH_CLI_ANALYSIS_FINDINGS_H
#define GH_CLI_ANALYSIS_FINDINGS_H

#include "cli/analysis/groups.h"
#include "cli/analysis/service.h"
#include "cli/analysis/shape.h"
#include "cli/analysis/viewer.h"

struct gh_findings {
    struct gh_finding *items;
    size_t count, capacity;
};

/* Says whose the finding is and of which moment, and gives it those of the group's stacks that have any
 * weight. `group` may be NULL. */
struct gh_finding gh_finding_at(const struct gh_view *view, const struct gh_site_group *group,
                                enum gh_weight weight, struct gh_finding finding);
/* Takes over what the finding points to. */
void gh_findings_add(struct gh_findings *findings, struct gh_finding finding);
struct gh_finding gh_finding_copy(const struct gh_finding *finding);
void gh_findings_sort(struct gh_findings *findings);

/* To free: "210 MiB of processes' memory, 80 MiB of tmpfs and shared memory, ...", or "" if that is unknown.
 */
char *gh_charge_words(const struct gh_cgroup *cgroup);

/* To free: "At 31 s, " or "At mark 'loaded', ", or "Now " for a live process. */
char *gh_moment_opening(const struct gh_view *view);

/* These add trends to the timeline of `last`, the view of its last point. */
void gh_find_growth(const struct gh_view *last);
void gh_find_kill(const struct gh_view *last);
/* The growth with the figures of the view's moment. */
struct gh_finding gh_growth_at(const struct gh_trend *trend, const struct gh_view *view);
/* Whether the process was still growing, and was not watched for long enough to tell why. */
bool gh_is_too_soon_to_tell(const struct gh_view *view);
/* It had nobody to wait for, worked flat out, and ended by itself. */
bool gh_is_a_batch_job(const struct gh_view *view);
/* Copies `other` if it is the larger. */
void gh_keep_larger(struct gh_set_aside *kept, const struct gh_set_aside *other);
/* To free. `subject` stands before "keeps growing". */
char *gh_growth_title(const char *subject, double bytes_per_ms, uint64_t held_bytes);
char *gh_growth_evidence(const struct gh_curve *curve, const struct gh_growth *growth);

/* For memory that the cgroup is charged and no process maps. */
void gh_find_growing_charge(struct gh_findings *findings, const struct gh_service *service);
/* For growth that no one process shows. Gives a note to free if the sum grew and it found no fault, or NULL.
 */
char *gh_find_growing_service(struct gh_findings *findings, const struct gh_service *service);

void gh_find_misuse(struct gh_findings *findings, const struct gh_view *view);
/* `scanned` has a scan of its own. */
void gh_find_lost(struct gh_findings *findings, const struct gh_view *scanned);
/* For growth of the live heap: adds what a scan says of the blocks, or else the advice to make one. */
void gh_explain_growth(struct gh_finding *finding, const struct gh_view *view);

/* Each of these judges the moment that it is given. */
void gh_find_pinning(struct gh_findings *findings, const struct gh_view *view);
void gh_find_cold(struct gh_findings *findings, const struct gh_view *view);
void gh_find_skipped_release(struct gh_findings *findings, const struct gh_view *view);
void gh_find_thrashing(struct gh_findings *findings, const struct gh_view *view);

#endif
