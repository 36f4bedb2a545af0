/* A diff as text and as JSON. */
#ifndef GH_CLI_OUTPUTS_REPORT_DIFF_H
#define GH_CLI_OUTPUTS_REPORT_DIFF_H

#include "cli/analysis/diff.h"

#include <stdio.h>

/* `names` are the operands, as typed. */
void gh_print_diff(FILE *out, const struct gh_diff *diff, char *const names[2], size_t site_limit);
/* Without `sites`. */
json_t *gh_diff_json(const struct gh_diff *diff, char *const names[2]);
json_t *gh_site_change_json(const struct gh_site_change *change);

#endif
