/* The pieces of the page's data, which web/src/data.ts describes. Each function gives a new reference. */
#ifndef GH_CLI_OUTPUTS_HTML_PAGE_JSON_H
#define GH_CLI_OUTPUTS_HTML_PAGE_JSON_H

#include "cli/analysis/service.h"
#include "cli/outputs/html/stack_tree.h"

/* The top level, with no stacks and no processes yet. */
json_t *gh_page_json(const struct gh_viewer *viewer);
json_t *gh_page_service_json(const struct gh_service *service);
/* Each with the ids of its process and its moment. */
json_t *gh_page_findings_json(const struct gh_finding *findings, size_t count);
/* With no history and no moments yet. */
json_t *gh_page_process_json(const struct gh_view_process *process);
/* Sets the ticks and the marks of the view's process. */
void gh_page_set_history(json_t *process, const struct gh_view *view);
/* Adds the view's stacks to the tree. */
json_t *gh_page_moment_json(const struct gh_view *view, struct gh_stack_tree *tree);

/* As gh_safe_text makes it; null for NULL. */
json_t *gh_page_text(const char *text);

#endif
