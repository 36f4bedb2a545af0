/* Changes a recording that nobody is writing: in a copy in memory, which then takes the file's place in one
 * step. Whenever the command ends, the file is whole, as it was or as it is to be. It keeps its format. */
#ifndef GH_CLI_RECORDING_REPLACE_H
#define GH_CLI_RECORDING_REPLACE_H

#include "cli/recording/database.h"

#include <sys/stat.h>

struct gh_replacement {
    struct gh_database copy;
    char *path; /* without links */
    struct stat status;
};

/* For a file that gh_recording_open has just opened and closed. These two say what is wrong and give false.
 */
bool gh_replacement_begin(struct gh_replacement *replacement, const char *path);
bool gh_replacement_commit(struct gh_replacement *replacement);
/* Also after an error. */
void gh_replacement_end(struct gh_replacement *replacement);

#endif
