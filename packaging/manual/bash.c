/* Commands for bash completion: the arms of a `case` on the command's name. completion.bash.in describes the
 * variables that they set. */
#include "manual.h"

static const char *const operand_kinds[] = {
    [GH_OPERAND_PID] = "pid",
    [GH_OPERAND_FILE] = "file",
    [GH_OPERAND_PID_OR_FILE] = "pid file",
    [GH_OPERAND_COMMAND_LINE] = "command",
};

static void write_value_kind(FILE *out, const struct gh_flag *flag) {
    if (flag->kind == GH_FLAG_PATH)
        (void)fputs("='file'", out);
    else if (flag->kind == GH_FLAG_PID)
        (void)fputs("='pid'", out);
    else if (flag->kind == GH_FLAG_SWITCH)
        (void)fputs("=''", out);
    else
        (void)fprintf(out, "='words %s'", flag->suggestions != NULL ? flag->suggestions : "");
}

static void write_command(FILE *out, const struct gh_command *command) {
    (void)fprintf(out, "    %s)\n        operands='%s'\n        flags=([--help]=''", command->name,
                  operand_kinds[command->operand_kind]);
    for (size_t i = 0; i < command->flag_count; i++) {
        const struct gh_flag *flag = &command->flags[i];
        (void)fprintf(out, " [--%s]", flag->name);
        write_value_kind(out, flag);
        if (flag->letter != 0) {
            (void)fprintf(out, " [-%c]", flag->letter);
            write_value_kind(out, flag);
        }
    }
    (void)fputs(")\n        ;;\n", out);
}

void gh_write_bash_commands(FILE *out) {
    for (size_t i = 0; gh_command_at(i) != NULL; i++)
        write_command(out, gh_command_at(i));
    (void)fputs("    *)\n        operands='words", out);
    for (size_t i = 0; gh_command_at(i) != NULL; i++)
        (void)fprintf(out, " %s", gh_command_at(i)->name);
    (void)fputs(" help'\n        flags=([--help]='' [--version]='')\n        ;;\n", out);
}
