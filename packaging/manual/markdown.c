/* Commands for docs/commands.md. */
#include "manual.h"

#include <ctype.h>

/* Code stands between backquotes; the rest must not be taken for markup. */
static void write_text(FILE *out, const char *text) {
    bool in_code = false;
    for (; *text != '\0'; text++) {
        in_code ^= *text == '`';
        if (!in_code && strchr("<*|", *text) != NULL)
            (void)fputc('\\', out);
        (void)fputc(*text, out);
    }
}

static void write_sentence(FILE *out, const char *phrase) {
    (void)fputc(toupper((unsigned char)phrase[0]), out);
    write_text(out, phrase + 1);
}

static void write_flag(FILE *out, const struct gh_flag *flag) {
    (void)fputs("| ", out);
    if (flag->letter != 0)
        (void)fprintf(out, "`-%c`, ", flag->letter);
    (void)fprintf(out, "`--%s", flag->name);
    if (flag->value_name != NULL)
        (void)fputc(' ', out);
    for (const char *at = flag->value_name; at != NULL && *at != '\0'; at++)
        (void)fprintf(out, "%s%c", *at == '|' ? "\\" : "", *at);
    (void)fputs("` | ", out);
    write_text(out, flag->help);
    if (flag->default_text != NULL)
        (void)fprintf(out, " (default: `%s`)", flag->default_text);
    (void)fputs(" |\n", out);
}

static void write_command(FILE *out, const struct gh_command *command) {
    (void)fprintf(out, "\n## %s\n\n    glassheap %s %s\n", command->name, command->name, command->synopsis);
    const char *description = command->description;
    for (char *paragraph; (paragraph = gh_next_line(&description)) != NULL; free(paragraph)) {
        (void)fputc('\n', out);
        write_text(out, paragraph);
        (void)fputc('\n', out);
    }
    if (command->flag_count > 0)
        (void)fputs("\n| Option | Meaning |\n|---|---|\n", out);
    for (size_t i = 0; i < command->flag_count; i++)
        write_flag(out, &command->flags[i]);
    const char *examples = command->examples;
    if (examples != NULL)
        (void)fputc('\n', out);
    for (char *line; (line = gh_next_line(&examples)) != NULL; free(line))
        (void)fprintf(out, "    %s\n", line);
}

void gh_write_markdown_commands(FILE *out) {
    const struct gh_command *command;
    (void)fputs("| Command | Purpose |\n|---|---|\n", out);
    for (size_t i = 0; (command = gh_command_at(i)) != NULL; i++) {
        (void)fprintf(out, "| [`%s`](#%s) | ", command->name, command->name);
        write_sentence(out, command->summary);
        (void)fputs(" |\n", out);
    }
    for (size_t i = 0; (command = gh_command_at(i)) != NULL; i++)
        write_command(out, command);
}
