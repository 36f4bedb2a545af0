/* Every stack of a page in one tree, so that a frame, a text and a run of callers are each stored once,
 * however many sites, moments and processes have them. web/src/data.ts describes the JSON. */
#ifndef GH_CLI_OUTPUTS_HTML_STACK_TREE_H
#define GH_CLI_OUTPUTS_HTML_STACK_TREE_H

#include "cli/analysis/view.h"

#include <jansson.h>

struct gh_stack_tree;

struct gh_stack_tree *gh_stack_tree_open(void);
/* Gives the node of the site's innermost frame, or 0 if it has none. All sites must be of one viewer. */
uint32_t gh_stack_tree_add(struct gh_stack_tree *tree, const struct gh_view_site *site);
/* Roughly what the tree adds to a packed page. */
size_t gh_stack_tree_page_bytes(const struct gh_stack_tree *tree);
/* Frees the tree and gives its JSON. */
json_t *gh_stack_tree_close(struct gh_stack_tree *tree);

#endif
