/* glassheap check */
#include "cli/probes/check/check.h"
#include "cli/commands/reader_flags.h"
#include "cli/common/words.h"
#include "cli/outputs/report/report.h"
#include "cli/probes/core/core.h"
#include "cli/symbols/debuginfod.h"

#include <errno.h>
#include <unistd.h>

enum { EXIT_DAMAGED = 1, EXIT_CANNOT_TELL = 2 };

static struct {
    bool json, whole_stacks;
    uint64_t block_limit;
} chosen;

static const struct gh_flag flags[] = {
    {.name = "json", .kind = GH_FLAG_SWITCH, .value = &chosen.json, .help = "print JSON"},
    {.name = "blocks",
     .kind = GH_FLAG_COUNT,
     .value = &chosen.block_limit,
     .value_name = "N",
     .default_text = "10",
     .minimum = 1,
     .help = "how many damaged blocks the text shows"},
    GH_STACKS_FLAG(chosen.whole_stacks),
    GH_HELPER_FLAG,
    GH_BINARIES_FLAG,
};

static void print_json(const struct gh_view *view) {
    struct gh_service *service = gh_service_open(view);
    gh_print_report_json(stdout, service, view);
    gh_service_close(service);
}

static int give_up(const struct gh_view *view, const char *operand, const char *why) {
    if (chosen.json)
        print_json(view);
    fflush(stdout);
    gh_say("%s%s cannot be checked: %s", view->core ? "" : "process ", operand, why);
    if (view->core && view->core->gap_count > 0 && view->snapshot->books == GH_INSPECT_NOT_IN_CORE)
        gh_say("memory is missing because %s", gh_gap_reason(view->core->gaps[0].cause));
    return EXIT_CANNOT_TELL;
}

static int check(struct gh_viewer *viewer, const struct gh_view *view, const char *operand,
                 struct gh_damage **damage) {
    struct gh_snapshot *snapshot = gh_viewer_snapshot(viewer);
    enum gh_inspect_error error = snapshot->books;
    if (!error && snapshot->malloc_from[0] && gh_or_zero(snapshot->heap.live_blocks) == 0)
        return give_up(view, operand,
                       "its blocks come from another malloc; build and run it without that one");
    if (!error)
        snapshot->damage = *damage = gh_check_blocks(gh_viewer_collector(viewer), snapshot, &error);
    if (!*damage)
        return give_up(view, operand, gh_inspect_error_names[error].meaning);
    view = gh_viewer_refill(viewer);
    if (chosen.json)
        print_json(view);
    else
        gh_print_damage(stdout, view, &(struct gh_text_options){chosen.block_limit, chosen.whole_stacks});
    if (chosen.json && (*damage)->incomplete)
        gh_say("the check is incomplete: %s", (*damage)->incomplete);
    return (*damage)->damaged_blocks > 0 ? EXIT_DAMAGED
           : (*damage)->incomplete       ? EXIT_CANNOT_TELL
                                         : GH_EXIT_OK;
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct gh_subject subject;
    if (!gh_subject_operand(operands[0], &subject))
        return EXIT_CANNOT_TELL;
    if (subject.path && !gh_is_core_file(subject.path)) {
        gh_say("%s: %s", subject.path,
               access(subject.path, R_OK) != 0
                   ? strerror(errno)
                   : "it is not a core file, and only a core or a running process has "
                     "blocks to check");
        return EXIT_CANNOT_TELL;
    }
    gh_debuginfod_allow(false);
    struct gh_view_error error;
    struct gh_damage *damage = NULL;
    struct gh_viewer *viewer = gh_viewer_open(&subject, true, &error);
    const struct gh_view *view = viewer ? gh_viewer_load_at(viewer, 0, NULL, &error) : NULL;
    if (!view)
        gh_view_fail(&error);
    int status = view ? check(viewer, view, operands[0], &damage) : EXIT_CANNOT_TELL;
    gh_viewer_close(viewer);
    gh_damage_free(damage);
    /* Status 1 must mean damage, and not a full disk. */
    return status == GH_EXIT_OK && (fflush(stdout) != 0 || ferror(stdout)) ? EXIT_CANNOT_TELL : status;
}

const struct gh_command gh_check_command = {
    .name = "check",
    .synopsis = "PID|CORE [OPTION]...",
    .summary = "verify every block of a process or a core, and show those that were overwritten",
    .description =
        "Reads the canary after each live block, and under hardening=strict each freed block too. So "
        "it finds the overflow of a block that is never freed. A running process is not stopped, and "
        "no block's contents are shown.\n"
        "The exit status is 0, 1 if a block is damaged, and 2 if that cannot be told.",
    .examples = "glassheap check 4120\n"
                "glassheap check core.4120 --json",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID_OR_FILE,
    .operand_name = "a process id or a core file",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
