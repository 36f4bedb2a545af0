/* The forms of a report. `glassheap report` loads one view and hands it to one of these. */
#ifndef GH_CLI_OUTPUTS_REPORT_REPORT_H
#define GH_CLI_OUTPUTS_REPORT_REPORT_H

#include "cli/analysis/service.h"

#include <jansson.h>
#include <stdio.h>

struct gh_text_options {
    size_t site_limit; /* in each table of sites */
    bool whole_stacks;
};
/* `sites` is the view whose sites are shown: the service's own, or a sum. */
void gh_print_report(FILE *out, const struct gh_service *service, const struct gh_view *sites,
                     const struct gh_text_options *options);

/* The whole text of `leaks` and of `check`, for a view whose snapshot has `leaks` or `damage`. */
void gh_print_leaks(FILE *out, const struct gh_view *view, const struct gh_text_options *options);
void gh_print_damage(FILE *out, const struct gh_view *view, const struct gh_text_options *options);
/* Writes a view of a running process or a core as a recording. Says what is wrong and gives false on failure.
 */
bool gh_save_view(const struct gh_view *view, const char *path, bool force);
/* Whether the name will do for that. It says why not, and changes nothing. */
bool gh_can_save_view(const char *path, bool force);

/* Prints a misuse on standard error, as the recorder learns of it. */
void gh_tell_crash(const char *name, pid_t pid, const struct gh_crash *facts,
                   const struct gh_stack stacks[GH_CRASH_STACK_COUNT]);
/* What `run` and `record` print when they end: the split of RSS at the peak and at exit, and the findings.
 * It closes the recording. False if that has nothing to show, which it then says. */
bool gh_print_run_summary(struct gh_recording *recording, FILE *out);

/* The values are exit statuses. */
enum gh_verdict { GH_VERDICT_WITHIN, GH_VERDICT_OVER, GH_VERDICT_UNKNOWN };
/* Judges the last scan of each process, and says what is wrong. The limit may be unmeasured. */
enum gh_verdict gh_judge_losses(const char *recording_path, uint64_t limit_bytes);

/* The document of docs/json.md. Its sites are those of `sites`, and are built one at a time. */
void gh_print_report_json(FILE *out, const struct gh_service *service, const struct gh_view *sites);
/* Of that document: what is about the view's own moment, and `service` and `findings`. */
json_t *gh_snapshot_json(const struct gh_view *view);
void gh_json_add_scans(json_t *report, const struct gh_view *view);
json_t *gh_service_json(const struct gh_service *service);
json_t *gh_findings_json(const struct gh_finding *findings, size_t count);
/* To free: why sites have no names and what to do about it; NULL if those that matter have them. */
char *gh_missing_names_advice(const struct gh_view *view, size_t limit);

/* Sets each field that has a key, making the objects on the way. */
json_t *gh_json_fields(json_t *object, const struct gh_model_field *fields, const void *record);

/* Prints `document`, which it takes over, with `count` sites added; or with null, without `make_site`. That
 * gives the figures of one, and the site whose frames go with them. */
typedef json_t *gh_site_maker(const void *context, size_t index, const struct gh_view_site **site);
void gh_print_json_with_sites(FILE *out, json_t *document, gh_site_maker *make_site, const void *context,
                              size_t count);

enum { GH_JSON_FORMAT = 1 };

/* "heap" or "mapping". */
json_t *gh_site_kind_json(const struct gh_site *site);
json_t *gh_frame_json(const struct gh_frame *frame);
/* null for GH_UNMEASURED. */
json_t *gh_json_figure(uint64_t figure);
/* null for NULL. Bytes that are not UTF-8 become U+FFFD. */
json_t *gh_json_text(const char *text);

/* Which moment of a recording it is; null for a live process. */
json_t *gh_json_moment(const struct gh_view_moment *moment);

/* The exports. Each says what went wrong and gives an exit status. gh_export_html may load other views. */
int gh_export_pprof(const struct gh_view *const *views, size_t count, const char *path);
/* With `sum`, the series of a service, whose summed sites the view has. */
int gh_export_prometheus(const struct gh_view *view, const struct gh_service_tick *sum, FILE *out);
int gh_export_html(const struct gh_service *service, const char *path);

#endif
