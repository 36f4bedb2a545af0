/* Picks the command that the first argument names. */
#include "cli/commands/command.h"
#include "cli/common/deferred.h"
#include "inspect/buffer.h"

#include <errno.h>

static const struct gh_command *find_command(const char *name) {
    for (size_t i = 0; gh_command_at(i) != NULL; i++) {
        if (strcmp(gh_command_at(i)->name, name) == 0)
            return gh_command_at(i);
    }
    return NULL;
}

static int refuse_command(const char *name) {
    if (name[0] == '-')
        return gh_fail_usage(NULL, "unknown option '%s'; a command's options come after its name", name);
    for (size_t i = 0; strlen(name) >= 3 && gh_command_at(i) != NULL; i++) {
        const char *known = gh_command_at(i)->name;
        if (strncasecmp(known, name, strlen(name)) == 0)
            return gh_fail_usage(NULL, "unknown command '%s'; did you mean '%s'?", name, known);
    }
    return gh_fail_usage(NULL, "unknown command '%s'; to run a program, use: glassheap run -- PROGRAM", name);
}

static int print_help(const char *name) {
    if (name == NULL) {
        gh_print_overview(stdout);
        return GH_EXIT_OK;
    }
    const struct gh_command *command = find_command(name);
    if (command == NULL)
        return refuse_command(name);
    gh_print_command_help(stdout, command);
    return GH_EXIT_OK;
}

static int dispatch(int count, char **arguments) {
    if (count <= 0) {
        gh_print_overview(stderr);
        return GH_EXIT_USAGE;
    }
    const char *name = arguments[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_help(arguments[1]);
    if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0 || strcmp(name, "version") == 0) {
        puts("glassheap " GH_VERSION);
        return GH_EXIT_OK;
    }
    const struct gh_command *command = find_command(name);
    if (command == NULL)
        return refuse_command(name);
    /* The recorder loads them. */
    if (command != &gh_run_command && !gh_load_deferred())
        return GH_EXIT_FAILURE;
    return gh_command_invoke(command, count, arguments);
}

int main(int argc, char **argv) {
    xmalloc_set_program_name("glassheap");
    gh_buffers_are_plain = true;
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        gh_say("cannot write to standard output: %s", strerror(errno));
        return status != GH_EXIT_OK ? status : GH_EXIT_FAILURE;
    }
    return status;
}
