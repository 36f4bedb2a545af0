/* Commands and options for the manual pages. */
#include "manual.h"

#include "base/option_table.h"

static void write_escaped(FILE *out, const char *text) {
    for (; *text != '\0'; text++) {
        if (*text == '\\')
            (void)fputs("\\e", out);
        else if (*text == '-')
            (void)fputs("\\-", out);
        else if (*text == '\'')
            (void)fputs("\\(aq", out);
        else
            (void)fputc(*text, out);
    }
}

/* A line of text that cannot be taken for a request. */
static void write_line(FILE *out, const char *before, const char *text) {
    (void)fprintf(out, "%s\\&", before);
    write_escaped(out, text);
    (void)fputc('\n', out);
}

static void write_lines(FILE *out, const char *before_each, const char *text) {
    for (char *line; (line = gh_next_line(&text)) != NULL; free(line))
        write_line(out, before_each, line);
}

static void write_flag(FILE *out, const struct gh_flag *flag) {
    (void)fputs(".TP\n", out);
    if (flag->letter != 0)
        (void)fprintf(out, "\\fB\\-%c\\fR, ", flag->letter);
    (void)fputs("\\fB\\-\\-", out);
    write_escaped(out, flag->name);
    if (flag->value_name != NULL) {
        (void)fputs(" \\fI", out);
        write_escaped(out, flag->value_name);
    }
    write_line(out, "\\fR\n", flag->help);
    if (flag->default_text != NULL) {
        (void)fputs("(default: ", out);
        write_escaped(out, flag->default_text);
        (void)fputs(")\n", out);
    }
}

void gh_write_roff_commands(FILE *out) {
    const struct gh_command *command;
    for (size_t i = 0; (command = gh_command_at(i)) != NULL; i++) {
        (void)fprintf(out, ".SS %s\n.B glassheap %s\n", command->name, command->name);
        write_line(out, "", command->synopsis);
        write_lines(out, ".PP\n", command->description);
        for (size_t flag = 0; flag < command->flag_count; flag++)
            write_flag(out, &command->flags[flag]);
        if (command->examples != NULL) {
            (void)fputs(".PP\nExamples:\n.IP\n.EX\n", out);
            write_lines(out, "", command->examples);
            (void)fputs(".EE\n", out);
        }
    }
}

void gh_write_roff_options(FILE *out) {
    const struct gh_option *option;
    for (size_t i = 0; (option = gh_option_at(i)) != NULL; i++) {
        (void)fprintf(out, ".TP\n\\fB%s\\fR=", option->name);
        (void)fflush(out);
        struct gh_printer printer;
        gh_printer_to_descriptor(&printer, fileno(out));
        gh_option_print_value(&printer, option);
        gh_printer_close(&printer);
        write_line(out, "\n", option->help);
    }
}
