/* The pieces that the report, the summary of a run and a diff are printed from. All of them make the target's
 * texts safe. */
#ifndef GH_CLI_OUTPUTS_REPORT_TEXT_H
#define GH_CLI_OUTPUTS_REPORT_TEXT_H

#include "cli/analysis/groups.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/words.h"
#include "cli/outputs/report/report.h"

/* Wraps at spaces. `first` opens the first line, and the others are indented as far. */
GH_PRINTF(3, 4) void gh_print_wrapped(FILE *out, const char *first, const char *format, ...);

/* " at its peak", unless the kernel has seen clearly more than any reading. Its figure may be unmeasured. */
const char *gh_peak_words(uint64_t read_bytes, uint64_t kernels_bytes);
/* "server (pid 4120): 412 MiB resident at its peak, 31 s in", and a new line. */
void gh_print_headline(FILE *out, const struct gh_view *view);
/* The split of RSS. `end`, if not NULL, gets a column beside it. */
void gh_print_split(FILE *out, const struct gh_view *view, const struct gh_view *end);
/* The high-water mark, swap, the cgroup and the threads, and what limits the figures above. */
void gh_print_kernel_figures(FILE *out, const struct gh_view *view, const struct gh_view *end);
/* Sentences on who holds the most pinned, live and mapped memory, where there is much of it. */
void gh_print_holders(FILE *out, const struct gh_view *view);
/* "postgres (7 processes): 253 MiB at its peak, ...", and a new line. */
void gh_print_service_headline(FILE *out, const struct gh_service *service);
/* That, with its history, its cgroup and at most `limit` of its processes. */
void gh_print_service(FILE *out, const struct gh_service *service, size_t limit);
void gh_print_notes(FILE *out, const struct gh_service *service);
void gh_print_findings(FILE *out, const struct gh_service *service, bool with_advice);
/* To free, and safe: the title that the process gives itself, cut to fit a table. */
char *gh_process_title(const struct gh_view_process *process);

/* What the view's scan found, if it has one. */
void gh_print_scan(FILE *out, const struct gh_view *view, const struct gh_text_options *options);
void gh_print_crash(FILE *out, const char *name, pid_t pid, const struct gh_view_crash *crash);

void gh_print_sites(FILE *out, const struct gh_view *view, const struct gh_text_options *options);
/* To free, and safe: its name, and for a site of mappings, that it is one and of which file. */
char *gh_site_title(const struct gh_view_site *site);
/* At most `limit` rows for each part. */
void gh_print_mappings(FILE *out, const struct gh_view *view, size_t limit);
/* The frames around a site's own, each on a line after `indent` spaces. */
void gh_print_callers(FILE *out, const struct gh_view_site *site, int indent, bool whole_stack);

void gh_print_classes(FILE *out, const struct gh_heap_snapshot *heap, size_t limit);
void gh_print_large_blocks(FILE *out, const struct gh_large_snapshot *large);

#endif
