#include "base/options.h"

#include "base/libc.h"
#include "base/option_scan.h"
#include "base/parse.h"
#include "base/sys.h"

#include <sys/auxv.h>
#include <unistd.h>

enum { MOST_WARNINGS = 16, LONGEST_SHOWN = 120 };

static const char OUT_OF_RANGE[] = "the value is out of range";

/* The settings that have had their warning. */
struct warnings {
    size_t count;
    struct gh_text subjects[MOST_WARNINGS];
};

const char *gh_environment(const char *name) {
    for (char **entry = gh_libc_environment(); entry && *entry; entry++) {
        size_t same = 0;
        while (name[same] && (*entry)[same] == name[same])
            same++;
        if (!name[same] && (*entry)[same] == '=')
            return getauxval(AT_SECURE) ? NULL : *entry + same + 1;
    }
    return NULL;
}

static const char *set_hardening(enum gh_hardening *field, struct gh_text value) {
    value = gh_text_trim(value);
    if (!gh_text_is(value, "default") && !gh_text_is(value, "strict"))
        return "the value must be default or strict";
    *field = gh_text_is(value, "strict") ? GH_HARDENING_STRICT : GH_HARDENING_DEFAULT;
    return NULL;
}

/* A file is stored by its absolute path, because the host may change its directory. */
static const char *set_path(char field[GH_OPTION_TEXT], struct gh_text value) {
    if (gh_text_is(value, "stderr") || gh_text_is(value, "stdout")) {
        gh_format(field, GH_OPTION_TEXT, "%s", gh_text_is(value, "stderr") ? "stderr" : "stdout");
        return NULL;
    }
    char directory[GH_OPTION_TEXT];
    size_t directory_length = 0; /* with its slash */
    if (value.length > 0 && value.start[0] != '/') {
        long stored = GH_SYSCALL(SYS_getcwd, directory, sizeof directory);
        if (stored <= 0 || directory[0] != '/')
            return "the working directory is gone or its name is too long; give an absolute path";
        directory[stored - 1] = '/';
        directory_length = stored == 2 ? 1 : (size_t)stored;
    }
    _Static_assert(GH_OPTION_TEXT == 512, "the message below states the limit");
    if (directory_length + value.length >= GH_OPTION_TEXT)
        return "the absolute path is longer than 511 bytes";
    gh_format(field, GH_OPTION_TEXT, "%.*s%.*s", (int)directory_length, directory_length ? directory : "",
              (int)value.length, value.start);
    return NULL;
}

/* A number with a unit, in the unit that the option counts. */
static const char *parse_with_unit(enum gh_option_kind kind, struct gh_text value, int64_t *number) {
    uint64_t amount = 0;
    const char *problem = kind == GH_OPTION_MS ? gh_parse_duration(value.start, value.length, 1, &amount)
                                               : gh_parse_size(value.start, value.length, &amount);
    if (kind == GH_OPTION_KIB)
        amount = amount / GH_KIB + (amount % GH_KIB != 0);
    *number = (int64_t)GH_MIN(amount, (uint64_t)INT64_MAX);
    return problem;
}

static const char *set_number(const struct gh_option *option, int64_t *field, struct gh_text value) {
    int64_t number = 0;
    const char *problem = gh_parse_integer(value.start, value.length, &number);
    if (problem && option->kind != GH_OPTION_COUNT)
        problem = parse_with_unit(option->kind, value, &number);
    if (problem)
        return problem;
    if (number < option->lowest || number > option->highest)
        return OUT_OF_RANGE;
    if (option->kind == GH_OPTION_POWER_OF_TWO && !gh_is_power_of_two((uint64_t)number))
        return "the value must be a power of two";
    *field = number;
    return NULL;
}

/* Gives NULL, or what is wrong. */
static const char *apply(const struct gh_setting *setting, struct gh_options *options) {
    const struct gh_option *option = setting->option;
    if (!option)
        return "there is no such option";
    if (setting->problem)
        return setting->problem;
    struct gh_text value = setting->value;
    if (!value.start && option->kind != GH_OPTION_BOOL)
        return "it needs a value; write name=value";
    if (!value.start)
        value = gh_text_of("1");
    void *field = (char *)options + option->offset;
    options->names_series |= field == &options->record_snapshots || field == &options->sample_freq ||
                             field == &options->snapshot_step;
    switch (option->kind) {
    case GH_OPTION_BOOL:
        return gh_parse_bool(value.start, value.length, field);
    case GH_OPTION_HARDENING:
        return set_hardening(field, value);
    case GH_OPTION_PATH:
        return set_path(field, value);
    default:
        return set_number(option, field, value);
    }
}

static bool is_new_warning(struct warnings *warnings, struct gh_text subject) {
    for (size_t i = 0; i < warnings->count; i++) {
        struct gh_text earlier = warnings->subjects[i];
        size_t same = 0;
        while (same < subject.length && same < earlier.length && subject.start[same] == earlier.start[same])
            same++;
        if (same == subject.length && same == earlier.length)
            return false;
    }
    if (warnings->count == MOST_WARNINGS)
        return false;
    warnings->subjects[warnings->count++] = subject;
    return true;
}

static void print_unknown(struct gh_printer *printer, struct gh_text name) {
    const char *why = gh_option_why_foreign(name);
    const struct gh_option *nearest = gh_option_nearest(name);
    if (why)
        gh_print(printer, "it has no effect here: %s", why);
    else if (nearest)
        gh_print(printer, "unknown option; did you mean %s?", nearest->name);
    else
        gh_print(printer, "unknown option; help=1 lists them all");
}

static GH_COLD void warn(const char *source, const struct gh_setting *setting, const char *problem,
                         struct warnings *warnings) {
    const struct gh_option *option = setting->option;
    if (!is_new_warning(warnings, option ? setting->whole : setting->name))
        return;
    struct gh_printer printer;
    gh_printer_to_log(&printer);
    gh_print(&printer, "glassheap: ignoring '");
    gh_print_text(&printer, setting->whole.start, GH_MIN(setting->whole.length, (size_t)LONGEST_SHOWN));
    gh_print(&printer, "%s' in %s: ", setting->whole.length > LONGEST_SHOWN ? "..." : "", source);
    if (!option)
        print_unknown(&printer, setting->name);
    else if (problem == OUT_OF_RANGE)
        gh_print(&printer, "the value must be from %ld to %ld", option->lowest, option->highest);
    else
        gh_print(&printer, "%s", problem);
    gh_print(&printer, "\n");
    if (warnings->count == MOST_WARNINGS)
        gh_print(&printer, "glassheap: any further bad options are ignored without a warning\n");
    gh_printer_close(&printer);
}

/* True if every setting was good. Silent without `warnings`. */
static bool apply_list(const char *source, const char *list, struct gh_options *options,
                       struct warnings *warnings) {
    bool all_good = true;
    struct gh_setting setting;
    while (list && gh_scan_setting(&list, &setting)) {
        const char *problem = apply(&setting, options);
        if (problem && warnings)
            warn(source, &setting, problem, warnings);
        all_good = all_good && !problem;
    }
    return all_good;
}

static GH_COLD void print_help(void) {
    struct gh_printer printer;
    gh_printer_to_descriptor(&printer, STDERR_FILENO);
    gh_option_print_help(&printer);
    gh_printer_close(&printer);
}

static void settle_guards(struct gh_options *options) {
    enum { USUAL_GUARD_BYTES = 512 << 10 };
    if (options->guard_bytes >= 0 || !options->guard_enabled)
        options->guard_one_in = 0;
    if (options->guard_bytes < 0) {
        options->guard_bytes = options->guard_enabled ? USUAL_GUARD_BYTES : 0;
        options->guard_is_paced = options->guard_one_in == 0;
    }
    options->guard_enabled = options->guard_bytes > 0;
}

void gh_options_load(const char *scudo_defaults) {
    static const char sources[][24] = {"__scudo_default_options", "SCUDO_OPTIONS", "ESAN_OPTIONS",
                                       "GLASSHEAP_OPTIONS"};
    const char *lists[GH_COUNT_OF(sources)];
    bool all_good = true;
    for (size_t i = 0; i < GH_COUNT_OF(sources); i++) {
        lists[i] = i == 0 ? scudo_defaults : gh_environment(sources[i]);
        all_good = apply_list(sources[i], lists[i], &gh_options, NULL) && all_good;
    }
    /* Some options change the defaults of others, which any of the lists may still override. */
    bool is_strict = gh_options.hardening == GH_HARDENING_STRICT;
    if (is_strict || gh_options.guard_one_in || gh_options.guard_max_blocks) {
        gh_options.dealloc_type_mismatch = is_strict;
        gh_options.guard_enabled = true;
        for (size_t i = 0; i < GH_COUNT_OF(sources); i++)
            apply_list(sources[i], lists[i], &gh_options, NULL);
    }
    settle_guards(&gh_options);
    /* Warnings wait for a second reading, because the last setting may say where they go. */
    struct gh_options scratch;
    scratch.names_series = false;
    struct warnings warnings;
    warnings.count = 0;
    for (size_t i = 0; i < GH_COUNT_OF(sources) && !all_good; i++)
        apply_list(sources[i], lists[i], &scratch, &warnings);
    if (gh_options.help)
        print_help();
}
