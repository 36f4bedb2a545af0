/* The parts of the manual that are written from the tables of commands and options. */
#ifndef GH_PACKAGING_MANUAL_H
#define GH_PACKAGING_MANUAL_H

#include "cli/commands/command.h"

/* The next line of `*text`, to free, or NULL at its end. Empty lines are skipped, and `*text` may be NULL. */
char *gh_next_line(const char **text);

void gh_write_roff_commands(FILE *out);
void gh_write_roff_options(FILE *out);
void gh_write_markdown_commands(FILE *out);
void gh_write_bash_commands(FILE *out);

#endif
