/* The forms of a report. `glassheap report` loads one view and hands it to one of these. */
#ifndef GH_CLI_OUTPUTS_REPORT_REPORT_H
#define GH_CLI_OUTPUTS_REPORT_REPORT_H

#include "cli/analysis/view.h"

#include <jansson.h>
#include <stdio.h>

struct gh_text_options {
    size_t site_limit; /* in each table of sites */
    bool whole_stacks;
};
void gh_print_report(FILE *out, const struct gh_view *view, const struct gh_text_options *options);

/* What `run` and `record` print when they end: the split of RSS at the peak and at exit, and the findings. */
void gh_print_run_summary(const char *recording_path, FILE *out);

/* The document of docs/json.md, without `sites`. */
json_t *gh_report_head_json(const struct gh_view *view);

/* The same with its sites, which it builds one at a time. */
void gh_print_report_json(FILE *out, const struct gh_view *view);

/* Prints `document`, which it takes over, with `count` sites added; or with null, without `make_site`. That
 * gives the figures of one, and the site whose frames go with them. */
typedef json_t *gh_site_maker(const void *context, size_t index, const struct gh_view_site **site);
void gh_print_json_with_sites(FILE *out, json_t *document, gh_site_maker *make_site, const void *context,
                              size_t count);

enum { GH_JSON_FORMAT = 1 };

/* null for GH_UNMEASURED. */
json_t *gh_json_figure(uint64_t figure);
/* null for NULL. Bytes that are not UTF-8 become U+FFFD. */
json_t *gh_json_text(const char *text);

/* Which moment of a recording it is; null for a live process. */
json_t *gh_json_moment(const struct gh_view_moment *moment);

/* The exports. Each says what went wrong and gives an exit status. gh_export_html may load other views. */
int gh_export_pprof(const struct gh_view *view, const char *path);
int gh_export_folded(const struct gh_view *view, FILE *out);
int gh_export_prometheus(const struct gh_view *view, FILE *out);
int gh_export_html(const struct gh_view *view, const char *path);

#endif
