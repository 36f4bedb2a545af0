/* The flags that all commands share which name sites. */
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

#define GH_STACKS_FLAG(chosen) \
    {.name = "stacks", .kind = GH_FLAG_SWITCH, .value = &(chosen), .help = "show whole stacks in the text"}

#define GH_BINARIES_FLAG         \
    {.name = "binaries",         \
     .kind = GH_FLAG_LIST,       \
     .value = &gh_binary_places, \
     .value_name = "PATH",       \
     .help = "a program or library, or a folder of them, for a core from another machine; may be repeated"}

#endif
