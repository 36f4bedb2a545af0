/* The text of --help, from the tables of commands and flags. */
#include "cli/commands/command.h"

enum { LINE_COLUMNS = 80, FLAG_COLUMNS = 26, COMMAND_COLUMNS = 13 };

/* Prints one paragraph, given that the cursor is at column `indent`. */
static void print_wrapped(FILE *out, const char *text, size_t length, int indent) {
    size_t room = (size_t)(LINE_COLUMNS - indent);
    while (length > room) {
        const char *space = memrchr(text, ' ', room + 1);
        if (space == NULL)
            break;
        (void)fprintf(out, "%.*s\n%*s", (int)(space - text), text, indent, "");
        length -= (size_t)(space + 1 - text);
        text = space + 1;
    }
    (void)fprintf(out, "%.*s\n", (int)length, text);
}

static void print_entry(FILE *out, const char *term, const char *text, int columns) {
    int used = fprintf(out, "  %s", term);
    if (used + 2 > columns) {
        (void)fputc('\n', out);
        used = 0;
    }
    (void)fprintf(out, "%*s", columns - used, "");
    print_wrapped(out, text, strlen(text), columns);
}

static void print_flag(FILE *out, const struct gh_flag *flag) {
    char letter[] = {'-', flag->letter, ',', '\0'};
    char *term = xasprintf("%3s --%s %s", flag->letter != 0 ? letter : "", flag->name,
                           flag->value_name != NULL ? flag->value_name : "");
    char *text = flag->default_text != NULL ? xasprintf("%s (default: %s)", flag->help, flag->default_text)
                                            : xstrdup(flag->help);
    print_entry(out, term, text, FLAG_COLUMNS);
    free(text);
    free(term);
}

void gh_print_command_help(FILE *out, const struct gh_command *command) {
    (void)fprintf(out, "usage: glassheap %s %s\n", command->name, command->synopsis);
    for (const char *at = command->description; *at != '\0'; at += strspn(at, "\n")) {
        size_t length = strcspn(at, "\n");
        (void)fputc('\n', out);
        print_wrapped(out, at, length, 0);
        at += length;
    }
    (void)fputs("\nOptions:\n", out);
    for (size_t i = 0; i < command->flag_count; i++)
        print_flag(out, &command->flags[i]);
    print_flag(out, &(struct gh_flag){.name = "help", .letter = 'h', .help = "print this help"});
    if (command->examples == NULL)
        return;
    (void)fputs("\nExamples:\n", out);
    for (const char *at = command->examples; *at != '\0'; at += strspn(at, "\n")) {
        size_t length = strcspn(at, "\n");
        (void)fprintf(out, "  %.*s\n", (int)length, at);
        at += length;
    }
}

void gh_print_overview(FILE *out) {
    (void)fputs("usage: glassheap COMMAND [ARGUMENT]...\n\n"
                "A hardened malloc that says where a program's resident memory is.\n\nCommands:\n",
                out);
    for (size_t i = 0; gh_command_at(i) != NULL; i++)
        print_entry(out, gh_command_at(i)->name, gh_command_at(i)->summary, COMMAND_COLUMNS);
    (void)fputs("\nStart with 'glassheap run -- PROGRAM'. 'glassheap COMMAND --help' describes a\n"
                "command, and 'glassheap --version' prints the version.\n",
                out);
}
