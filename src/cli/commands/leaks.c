/* glassheap leaks */
#include "cli/commands/reader_flags.h"
#include "cli/common/words.h"
#include "cli/outputs/report/report.h"
#include "cli/probes/core/core.h"
#include "cli/probes/graph/scan.h"
#include "cli/symbols/debuginfod.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CANNOT_TELL = 2 };

static struct {
    const char *output;
    bool json, force, has_limit, whole_stacks;
    uint64_t limit_bytes, row_limit;
} chosen;

static const struct gh_flag flags[] = {
    {.name = "output",
     .letter = 'o',
     .kind = GH_FLAG_PATH,
     .value = &chosen.output,
     .value_name = "FILE",
     .help = "also keep the result as a recording, for report and diff"},
    {.name = "force",
     .letter = 'f',
     .kind = GH_FLAG_SWITCH,
     .value = &chosen.force,
     .help = "replace FILE if it exists"},
    {.name = "json", .kind = GH_FLAG_SWITCH, .value = &chosen.json, .help = "print JSON"},
    {.name = "fail-over",
     .kind = GH_FLAG_SIZE,
     .value = &chosen.limit_bytes,
     .given = &chosen.has_limit,
     .value_name = "SIZE",
     .help = "exit with 1 if more than this is lost, and with 2 if that cannot be told"},
    {.name = "sites",
     .kind = GH_FLAG_COUNT,
     .value = &chosen.row_limit,
     .value_name = "N",
     .default_text = "10",
     .minimum = 1,
     .help = "how many rows each table of the text shows"},
    GH_STACKS_FLAG(chosen.whole_stacks),
    GH_BINARIES_FLAG,
    GH_HELPER_FLAG,
};

static int failure(void) {
    return chosen.has_limit ? CANNOT_TELL : GH_EXIT_FAILURE;
}

static int judge(const struct gh_leaks *leaks) {
    if (!chosen.has_limit)
        return GH_EXIT_OK;
    fflush(stdout);
    if (!gh_is_measured(leaks->lost_bytes)) {
        gh_say("cannot tell how much is lost: %s", leaks->incomplete);
        return CANNOT_TELL;
    }
    if (leaks->lost_bytes <= chosen.limit_bytes)
        return GH_EXIT_OK;
    return gh_fail("%s is lost, which is over the limit of %s", gh_size_words(leaks->lost_bytes).text,
                   gh_size_words(chosen.limit_bytes).text);
}

static int show(const struct gh_view *view) {
    bool is_saved = !chosen.output || gh_save_view(view, chosen.output, chosen.force);
    if (chosen.json) {
        struct gh_service *service = gh_service_open(view);
        gh_print_report_json(stdout, service, view);
        gh_service_close(service);
    } else {
        gh_print_leaks(stdout, view, &(struct gh_text_options){chosen.row_limit, chosen.whole_stacks});
    }
    int status = judge(view->snapshot->leaks);
    return is_saved || status != GH_EXIT_OK ? status : failure();
}

static int scan_and_show(struct gh_viewer *viewer, const struct gh_subject *subject, struct gh_scan **scan) {
    struct gh_view_error error;
    const struct gh_view *view = gh_viewer_load_at(viewer, 0, NULL, &error);
    if (!view) {
        gh_view_fail(&error);
        return failure();
    }
    char *problem = NULL;
    *scan = gh_scan_leaks(gh_viewer_collector(viewer), gh_viewer_snapshot(viewer), &problem);
    if (*scan)
        return show(gh_viewer_refill(viewer));
    if (subject->path)
        gh_say("%s: %s", subject->path, problem);
    else
        gh_say("process %d: %s", subject->pid, problem);
    if (view->core && view->core->gap_count > 0 && view->snapshot->books == GH_INSPECT_NOT_IN_CORE)
        gh_say("memory is missing because %s", gh_gap_reason(view->core->gaps[0].cause));
    free(problem);
    return failure();
}

static const char *why_not_a_core(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return errno == ENOENT && !strchr(path, '/')
                   ? "there is no such file; for a process, give its id, which pgrep lists"
                   : strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file; save the core to one first";
    if (status.st_size == 0)
        return "it is empty; if it should be a core, look at `ulimit -c` and the room on the disk";
    return "it is not a core file. If it is a recording, `glassheap report` shows the scans that it holds";
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct gh_subject subject;
    if (!gh_subject_operand(operands[0], &subject))
        return failure();
    if (subject.path && !gh_is_core_file(subject.path)) {
        gh_say("%s: %s", subject.path, why_not_a_core(subject.path));
        return failure();
    }
    /* Before the process is stopped for a result that could not be kept. */
    if (chosen.output && !gh_can_save_view(chosen.output, chosen.force))
        return failure();
    gh_debuginfod_allow(false);
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_open(&subject, true, &error);
    if (!viewer) {
        gh_view_fail(&error);
        return failure();
    }
    struct gh_scan *scan = NULL;
    int status = scan_and_show(viewer, &subject, &scan);
    gh_viewer_close(viewer);
    gh_scan_free(scan);
    return status;
}

const struct gh_command gh_leaks_command = {
    .name = "leaks",
    .synopsis = "PID|CORE [OPTION]...",
    .summary = "find the blocks that nothing points to, and who holds the rest",
    .description =
        "Follows every pointer from the globals, the stacks, the registers and the program's own "
        "mappings. It gives the exact total of what is lost, by site, size and type, and a tree of who "
        "keeps the rest alive.\n"
        "A running process is stopped while it makes a copy of itself, or for the whole scan where a copy "
        "could do harm, and the output says for how long. No output holds the contents of a block.",
    .examples = "glassheap leaks 4120\n"
                "glassheap leaks core.4120 -o leaks" GH_RECORDING_SUFFIX "\n"
                "glassheap leaks 4120 --json --fail-over 1M",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID_OR_FILE,
    .operand_name = "a process id or a core file",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
