/* Reads a command's flags from its table. */
#include "base/parse.h"
#include "cli/commands/command.h"

#include <getopt.h>
#include <inttypes.h>

/* What getopt_long gives for flag 0 of a table: above every letter. */
enum { FIRST_FLAG_CODE = 256, KEEP_GOING = -1 };

int gh_fail_usage(const struct gh_command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    gh_vsay(format, arguments);
    va_end(arguments);
    if (command != NULL)
        (void)fprintf(stderr, "usage: glassheap %s %s\nSee 'glassheap %s --help'.\n", command->name,
                      command->synopsis, command->name);
    else
        (void)fputs("See 'glassheap --help'.\n", stderr);
    return GH_EXIT_USAGE;
}

static const char *parse_number(enum gh_flag_kind kind, const char *text, uint64_t *number) {
    if (kind == GH_FLAG_SIZE)
        return gh_parse_size(text, strlen(text), number);
    if (kind == GH_FLAG_DURATION)
        return gh_parse_duration(text, strlen(text), 1000, number);
    int64_t count = 0;
    const char *problem = gh_parse_integer(text, strlen(text), &count);
    *number = (uint64_t)count;
    return problem == NULL && count < 0 ? "it cannot be negative" : problem;
}

static const char *limit_problem(enum gh_flag_kind kind, const char *side, uint64_t limit) {
    static char problem[80];
    char amount[GH_DURATION_TEXT];
    if (kind == GH_FLAG_SIZE)
        gh_format_size(amount, limit);
    else if (kind == GH_FLAG_DURATION)
        gh_format_duration(amount, limit);
    else
        (void)snprintf(amount, sizeof amount, "%" PRIu64, limit);
    (void)snprintf(problem, sizeof problem, "it must be at %s %s", side, amount);
    return problem;
}

static const char *store_number(const struct gh_flag *flag, const char *text) {
    uint64_t number = 0;
    const char *problem = parse_number(flag->kind, text, &number);
    if (problem != NULL)
        return problem;
    if (number < flag->minimum)
        return limit_problem(flag->kind, "least", flag->minimum);
    if (flag->maximum != 0 && number > flag->maximum)
        return limit_problem(flag->kind, "most", flag->maximum);
    *(uint64_t *)flag->value = number;
    return NULL;
}

/* Gives NULL, or what is wrong with `text`. */
static const char *store(const struct gh_flag *flag, const char *text) {
    if (flag->kind == GH_FLAG_SWITCH) {
        *(bool *)flag->value = true;
        return NULL;
    }
    if (*text == '\0')
        return "it is empty";
    switch (flag->kind) {
    case GH_FLAG_TEXT:
    case GH_FLAG_PATH:
        *(const char **)flag->value = text;
        return NULL;
    case GH_FLAG_LIST: {
        struct gh_text_list *list = flag->value;
        *GH_APPEND(list->items, list->count, list->capacity) = text;
        return NULL;
    }
    case GH_FLAG_PID:
        return gh_parse_pid(text, flag->value);
    default:
        return store_number(flag, text);
    }
}

static const struct gh_flag *flag_of_code(const struct gh_command *command, int code) {
    if (code == 0 || command->flags == NULL)
        return NULL;
    for (size_t i = 0; i < command->flag_count; i++) {
        if (code == FIRST_FLAG_CODE + (int)i || code == command->flags[i].letter)
            return &command->flags[i];
    }
    return NULL;
}

/* Explains why getopt_long refused `word`. */
static int refuse(const struct gh_command *command, const char *word) {
    const struct gh_flag *flag = flag_of_code(command, optopt);
    if (flag != NULL && flag->kind == GH_FLAG_SWITCH)
        return gh_fail_usage(command, "--%s takes no value", flag->name);
    if (flag != NULL)
        return gh_fail_usage(command, "--%s needs a value: %s", flag->name, flag->value_name);
    if (optopt != 0)
        return gh_fail_usage(command, "unknown option '-%c'", optopt);
    return gh_fail_usage(command, "unknown option '%s'", word);
}

static int take_flag(const struct gh_command *command, int code, char **arguments) {
    if (code == 'h') {
        gh_print_command_help(stdout, command);
        return GH_EXIT_OK;
    }
    const struct gh_flag *flag = flag_of_code(command, code);
    if (flag == NULL)
        return refuse(command, arguments[optind - 1]);
    /* In `--html --json` or `-o -- make`, the value was forgotten. */
    if (optarg != NULL && optarg == arguments[optind - 1] && strncmp(optarg, "--", 2) == 0)
        return gh_fail_usage(command, "--%s needs a value: %s", flag->name, flag->value_name);
    const char *text = optarg != NULL ? optarg : "";
    const char *problem = store(flag, text);
    if (problem != NULL)
        return gh_fail_usage(command, "bad value '%s' for --%s: %s", text, flag->name, problem);
    if (flag->given != NULL)
        *flag->given = true;
    return KEEP_GOING;
}

static int take_flags(const struct gh_command *command, int count, char **arguments) {
    struct option *options = xcalloc(command->flag_count + 2, sizeof *options);
    char *letters = xcalloc(2 * command->flag_count + 3, 1);
    char *next_letter = stpcpy(letters, command->operand_kind == GH_OPERAND_COMMAND_LINE ? "+h" : "h");
    for (size_t i = 0; i < command->flag_count; i++) {
        const struct gh_flag *flag = &command->flags[i];
        bool has_value = flag->kind != GH_FLAG_SWITCH;
        options[i] = (struct option){flag->name, has_value, NULL, FIRST_FLAG_CODE + (int)i};
        if (flag->letter != 0)
            *next_letter++ = flag->letter;
        if (flag->letter != 0 && has_value)
            *next_letter++ = ':';
        if (flag->default_text != NULL)
            store(flag, flag->default_text);
    }
    options[command->flag_count] = (struct option){"help", no_argument, NULL, 'h'};

    int status = KEEP_GOING;
    opterr = 0;
    optind = 0;
    while (status == KEEP_GOING) {
        int code = getopt_long(count, arguments, letters, options, NULL);
        if (code == -1)
            break;
        status = take_flag(command, code, arguments);
    }
    free(letters);
    free(options);
    return status;
}

int gh_command_invoke(const struct gh_command *command, int count, char **arguments) {
    int status = take_flags(command, count, arguments);
    if (status != KEEP_GOING)
        return status;
    char **operands = arguments + optind;
    int operand_count = count - optind;
    if (operand_count < command->min_operands)
        return gh_fail_usage(command, "missing %s", command->operand_name);
    if (operand_count > command->max_operands)
        return gh_fail_usage(command, "unexpected argument '%s'", operands[command->max_operands]);
    return command->run(operand_count, operands);
}
