/* The commands of `glassheap`. Each is one constant in its own file, and its table of flags drives parsing,
 * --help, the manual page and completion. This header also brings in the helpers that all commands share. */
#ifndef GH_CLI_COMMANDS_COMMAND_H
#define GH_CLI_COMMANDS_COMMAND_H

#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"

#include <stdio.h>

/* How a flag's value is read, and what `value` points to. */
enum gh_flag_kind {
    GH_FLAG_SWITCH,   /* bool */
    GH_FLAG_TEXT,     /* const char *, never empty */
    GH_FLAG_PATH,     /* the same, completed as a file name */
    GH_FLAG_LIST,     /* struct gh_text_list; the flag may be repeated */
    GH_FLAG_SIZE,     /* uint64_t, in bytes */
    GH_FLAG_DURATION, /* uint64_t, in milliseconds; a bare number is seconds */
    GH_FLAG_COUNT,    /* uint64_t */
    GH_FLAG_PID,      /* pid_t */
};

struct gh_flag {
    const char *name; /* without the dashes */
    char letter;      /* 0 for none */
    enum gh_flag_kind kind;
    void *value;
    bool *given;               /* optional; set when the user gave the flag */
    const char *value_name;    /* "FILE", "SIZE"; NULL for a switch */
    const char *default_text;  /* optional; read as if typed, and shown in the help */
    const char *suggestions;   /* optional; words for completion, separated by spaces */
    uint64_t minimum, maximum; /* of a number; a maximum of 0 is none */
    const char *help;          /* one phrase, with no capital and no full stop */
};

/* What the operands are, for completion. A command line ends the flags at its first word. */
enum gh_operand_kind { GH_OPERAND_PID, GH_OPERAND_FILE, GH_OPERAND_PID_OR_FILE, GH_OPERAND_COMMAND_LINE };

enum { GH_ANY_NUMBER = INT32_MAX };

struct gh_command {
    const char *name;
    const char *synopsis;    /* what follows the name: "PID|FILE [OPTION]..." */
    const char *summary;     /* one phrase, for the list of commands */
    const char *description; /* paragraphs separated by '\n'; they are wrapped when printed */
    const char *examples;    /* optional; command lines separated by '\n' */
    const struct gh_flag *flags;
    size_t flag_count;
    enum gh_operand_kind operand_kind;
    const char *operand_name; /* for "missing ...": "a process id or a recording" */
    int min_operands, max_operands;
    /* Called with the flags stored. `operands` ends with NULL. Gives the exit status; the caller then checks
     * that standard output was written. */
    int (*run)(int operand_count, char **operands);
};

#define GH_COMMANDS(X) \
    X(run) X(record) X(report) X(top) X(diff) X(leaks) X(check) X(symbolize) X(wss) X(cc) X(serve)

#define GH_DECLARE_COMMAND(name) extern const struct gh_command gh_##name##_command;
GH_COMMANDS(GH_DECLARE_COMMAND)

/* The commands in the order of the help; NULL past the last. */
const struct gh_command *gh_command_at(size_t index);

/* Reads the flags and runs the command. `arguments[0]` is the command's name. */
int gh_command_invoke(const struct gh_command *command, int count, char **arguments);

void gh_print_overview(FILE *out);
void gh_print_command_help(FILE *out, const struct gh_command *command);

/* Prints the message and where to find help. Gives GH_EXIT_USAGE. `command` may be NULL. */
GH_PRINTF(2, 3) int gh_fail_usage(const struct gh_command *command, const char *format, ...);

#endif
