#include "cli/command.h"

#define WEAKEN(name) extern const struct gh_command gh_##name##_command __attribute__((weak));
GH_COMMANDS(WEAKEN)

#define ADDRESS_OF(name) &gh_##name##_command,
static const struct gh_command *const commands[] = {GH_COMMANDS(ADDRESS_OF)};

const struct gh_command *gh_command_at(size_t index) {
    for (size_t i = 0; i < GH_COUNT_OF(commands); i++) {
        if (commands[i] != NULL && index-- == 0)
            return commands[i];
    }
    return NULL;
}
