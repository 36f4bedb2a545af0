/* The flag that all commands share which name sites. */
#ifndef GH_CLI_COMMANDS_READER_FLAGS_H
#define GH_CLI_COMMANDS_READER_FLAGS_H

#include "cli/analysis/owners.h"
#include "cli/commands/command.h"

#define GH_HELPER_FLAG                                                                                      \
    {.name = "helper",                                                                                      \
     .kind = GH_FLAG_LIST,                                                                                  \
     .value = &gh_helper_patterns,                                                                          \
     .value_name = "PATTERN",                                                                               \
     .help =                                                                                                \
         "name sites after the callers of the functions, files or libraries that match, such as 'pool_*'; " \
         "may be repeated"}

#endif
