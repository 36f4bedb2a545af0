#include "cli/commands/command.h"

#define ADDRESS_OF(name) &gh_##name##_command,
static const struct gh_command *const commands[] = {GH_COMMANDS(ADDRESS_OF)};

const struct gh_command *gh_command_at(size_t index) {
    return index < GH_COUNT_OF(commands) ? commands[index] : NULL;
}
