/* What `run` works out before it starts a command: which file it is, and how the library gets into it. */
#ifndef GH_CLI_LAUNCH_PROGRAM_H
#define GH_CLI_LAUNCH_PROGRAM_H

#include "base/compiler.h"

/* The file that a shell would run for `name`, to free. Else NULL, a message and an exit status. */
char *gh_find_program(const char *name, int *exit_status);
/* Says why exec failed with `error`, and gives the exit status. */
int gh_explain_exec_failure(const char *path, int error);

/* Whether the program will have the library. If not, says why and what to do. */
bool gh_program_takes_library(const char *path);

/* The value for LD_PRELOAD, to free: a name for `library`, unless `program` is a 32-bit one, then what was
 * there. NULL, with a message, on failure. `program` is opened, unless it is NULL. */
char *gh_preload_list(const char *library, const char *program);

#endif
