/* The page that the build made from web/, and the way that data joins it. */
#ifndef GH_CLI_OUTPUTS_HTML_BUNDLE_H
#define GH_CLI_OUTPUTS_HTML_BUNDLE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* False if the build had no Node. */
bool gh_page_is_built(void);

/* The whole file. The caller checks `out` for errors. */
void gh_write_page(FILE *out, const json_t *data);

#endif
