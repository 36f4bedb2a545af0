/* Views in the formats of other tools: pprof, Prometheus and folded stacks. docs/exports.md and
 * docs/fleets.md describe them. The functions that `report` calls are declared in
 * cli/outputs/report/report.h. */
#ifndef GH_CLI_OUTPUTS_EXPORT_EXPORT_H
#define GH_CLI_OUTPUTS_EXPORT_EXPORT_H

#include "cli/analysis/view.h"
#include "cli/common/bytes.h"

#include <stdio.h>

/* What a site is weighed by. */
enum gh_measure {
    GH_MEASURE_RESIDENT,
    GH_MEASURE_LIVE,
    GH_MEASURE_PINNED,
    GH_MEASURE_COLD,
    GH_MEASURE_LOST,
    GH_MEASURE_ALLOCATED,
    GH_MEASURE_LIVE_BLOCKS,
    GH_MEASURE_ALLOCATED_BLOCKS,
    GH_MEASURE_COUNT
};
extern const char *const gh_measure_names[GH_MEASURE_COUNT];

/* May be GH_UNMEASURED. */
uint64_t gh_site_measure(const struct gh_view_site *site, enum gh_measure measure);
/* The same for other tools, which add sites up: a mapping counts only as far as it is resident, and never as
 * allocated. Live bytes stand in for resident ones that were not measured. */
uint64_t gh_exported_measure(const struct gh_view_site *site, enum gh_measure measure);
/* Whether any of the view's sites has that figure. */
bool gh_view_has_measure(const struct gh_view *view, enum gh_measure measure);
/* NULL if the process has a heap profile, or else a phrase to follow "process 12: ". */
const char *gh_why_no_profile(const struct gh_snapshot *snapshot);

/* Stands in for the frames of samples whose stack was dropped. */
#define GH_NO_STACK_NAME "[no stack]"

/* `measure_name` is one of gh_measure_names, as a user typed it. Says what is wrong and gives an exit status.
 */
int gh_export_folded_by(const struct gh_view *view, const char *measure_name, FILE *out);

/* One gzipped profile. With several views, each sample has its process as the labels `pid` and `process`. */
struct gh_bytes gh_encode_pprof(const struct gh_view *const *views, size_t count,
                                enum gh_measure shown_first);

/* Prometheus's text format. */
void gh_encode_metrics(struct gh_bytes *text, const struct gh_view *const *views, size_t count);
/* The series of a whole service, which have no pid. `sites` is the sum of its sites, or NULL. */
void gh_encode_service_metrics(struct gh_bytes *text, const struct gh_service_tick *sum,
                               const struct gh_view *sites);

#endif
