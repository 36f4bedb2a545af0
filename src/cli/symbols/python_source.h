/* The functions and classes of a Python source text. Before 3.11, only this tells a qualified name. */
#ifndef GH_CLI_SYMBOLS_PYTHON_SOURCE_H
#define GH_CLI_SYMBOLS_PYTHON_SOURCE_H

#include "base/compiler.h"

struct gh_python_source;

/* The text may be anything, and ends at its first zero byte. */
struct gh_python_source *gh_python_source_parse(const char *text);
void gh_python_source_free(struct gh_python_source *source);

/* The qualified name of the code called `name` that starts at `line`, to free; NULL if the text has no such
 * code, or nothing to add. */
char *gh_python_source_qualify(const struct gh_python_source *source, const char *name, uint32_t line);

#endif
