/* glassheap diff */
#include "cli/outputs/report/diff.h"
#include "cli/analysis/gate.h"
#include "cli/commands/reader_flags.h"
#include "cli/common/words.h"
#include "cli/outputs/report/report.h"
#include "cli/symbols/debuginfod.h"

#include <unistd.h>

/* As diff(1) has them, so that a CI job can tell a regression from a missing file. */
enum { EXIT_OVER_LIMIT = 1, EXIT_TROUBLE = 2 };

static struct {
    bool json, has_limit;
    uint64_t limit_bytes, site_limit;
    pid_t pid;
} chosen;

static const struct gh_flag flags[] = {
    {.name = "json", .kind = GH_FLAG_SWITCH, .value = &chosen.json, .help = "print JSON"},
    {.name = "fail-over",
     .kind = GH_FLAG_SIZE,
     .value = &chosen.limit_bytes,
     .given = &chosen.has_limit,
     .value_name = "SIZE",
     .help =
         "exit with status 1 if the service's memory, the live heap or lost memory grew by more than this"},
    {.name = "pid",
     .kind = GH_FLAG_PID,
     .value = &chosen.pid,
     .value_name = "N",
     .help = "the process to compare, instead of the whole service"},
    {.name = "sites",
     .kind = GH_FLAG_COUNT,
     .value = &chosen.site_limit,
     .value_name = "N",
     .default_text = "20",
     .minimum = 1,
     .help = "how many sites the text shows"},
    GH_HELPER_FLAG,
    GH_BINARIES_FLAG,
};

struct side {
    char *path; /* a copy of the operand, cut before `when` */
    const char *when;
    struct gh_viewer *viewer;
    const struct gh_view *view;
    struct gh_service *service;
    struct gh_summed summed;
};

/* A file's name and a label may both hold @. The file is the longest start of the operand that exists. */
static void split_operand(const char *operand, struct side *side) {
    char *path = side->path = xstrdup(operand);
    if (access(path, F_OK) == 0)
        return;
    char *cut = strrchr(path, '@');
    for (char *at = strchr(path, '@'); at; at = strchr(at + 1, '@')) {
        *at = '\0';
        cut = access(path, F_OK) == 0 ? at : cut;
        *at = '@';
    }
    if (cut) {
        *cut = '\0';
        side->when = cut + 1;
    }
}

static bool open_side(const char *operand, struct side *side) {
    split_operand(operand, side);
    if (!side->path[0]) {
        gh_say("'%s' names no recording; write FILE or FILE@WHEN", operand);
        return false;
    }
    struct gh_subject subject;
    if (!gh_subject_operand(side->path, &subject))
        return false;
    struct gh_view_error error;
    side->viewer = gh_viewer_open(&subject, true, &error);
    side->view = side->viewer ? gh_viewer_load_at(side->viewer, chosen.pid, side->when, &error) : NULL;
    if (!side->view)
        gh_view_fail(&error);
    else
        side->service = gh_service_open(side->view);
    return side->view != NULL;
}

/* A mark may be another process's, and then that one stays. */
static bool turn_to(struct side *side, const struct gh_view_process *process) {
    struct gh_view_error error;
    if (process == side->view->process)
        return true;
    gh_service_close(side->service);
    side->view = gh_viewer_load_at(side->viewer, process->pid, side->when, &error);
    if (!side->view)
        side->view = gh_viewer_load_at(side->viewer, 0, side->when, &error);
    side->service = side->view ? gh_service_open(side->view) : NULL;
    if (!side->view)
        gh_view_fail(&error);
    return side->view != NULL;
}

static bool turn_to_largest(struct side *side) {
    struct gh_view_error error;
    return chosen.pid != 0 || turn_to(side, gh_viewer_find_process(side->viewer, 0, &error));
}

/* A master's parts say nothing beside a worker's. */
static bool turn_to_the_like_of(struct side *side, const struct gh_view_process *other) {
    size_t count = 0;
    const struct gh_view_process *all = gh_viewer_processes(side->viewer, &count), *best = NULL;
    for (const struct gh_view_process *process = all; process < all + count; process++) {
        if (process->is_root != other->is_root || strcmp(process->name, other->name) != 0 ||
            !gh_is_measured(process->peak_bytes))
            continue;
        if (process == side->view->process)
            return true;
        best = !best || process->peak_bytes > best->peak_bytes ? process : best;
    }
    return !best || turn_to(side, best);
}

static bool grew_too_much(const char *what, uint64_t before, uint64_t after) {
    if (!gh_is_measured(before) || !gh_is_measured(after) || after <= before ||
        after - before <= chosen.limit_bytes)
        return false;
    fflush(stdout);
    gh_say("%s grew by %s, from %s to %s, which is over the limit of %s", what,
           gh_size_words(after - before).text, gh_size_words(before).text, gh_size_words(after).text,
           gh_size_words(chosen.limit_bytes).text);
    return true;
}

static json_t *stack_json(const void *diff, size_t index, const struct gh_view_site **site) {
    const struct gh_site_change *change = &((const struct gh_diff *)diff)->stacks[index];
    *site = change->site;
    return gh_site_change_json(change);
}

/* Two moments of one run can be compared however it ended. */
static bool are_sound(const struct side sides[2]) {
    bool is_one_run = strcmp(sides[0].path, sides[1].path) == 0 && (sides[0].when || sides[1].when);
    for (int side = 0; side < 2 && !is_one_run; side++) {
        char *why =
            sides[side].view->core ? NULL : gh_why_run_is_unsound(sides[side].service, chosen.pid == 0);
        if (why) {
            fflush(stdout);
            gh_say("%s cannot be judged: %s; record a whole run", sides[side].path, why);
            free(why);
            return false;
        }
    }
    return true;
}

static int judge(const struct side sides[2], struct gh_gauge gauges[2][GH_GAUGE_COUNT]) {
    if (!are_sound(sides))
        return EXIT_TROUBLE;
    bool has_judged = false;
    for (size_t i = 0; i < GH_GAUGE_COUNT; i++) {
        if (grew_too_much(gauges[0][i].name, gauges[0][i].bytes, gauges[1][i].bytes))
            return EXIT_OVER_LIMIT;
        has_judged |= gh_is_measured(gauges[0][i].bytes) && gh_is_measured(gauges[1][i].bytes);
    }
    if (has_judged)
        return GH_EXIT_OK;
    fflush(stdout);
    gh_say("growth cannot be judged: neither RSS nor the live heap is known on both sides");
    return EXIT_TROUBLE;
}

static int compare(struct side sides[2], char **operands) {
    bool whole_run = sides[0].view->speaks_for_run && sides[1].view->speaks_for_run;
    bool whole_tree = chosen.pid == 0 && (sides[0].service->is_tree || sides[1].service->is_tree);
    struct gh_gauge gauges[2][GH_GAUGE_COUNT];
    for (int side = 0; side < 2; side++)
        gh_read_gauges(sides[side].service, whole_tree, whole_run, gauges[side]);
    if (whole_tree && (!gh_is_measured(gauges[0][GH_GAUGE_RESIDENT].bytes) ||
                       !gh_is_measured(gauges[1][GH_GAUGE_RESIDENT].bytes))) {
        gh_say("one side has no sum over its processes, so only the largest of each is compared%s",
               sides[0].view->core || sides[1].view->core ? "" : "; record it again");
        whole_tree = false;
        if (!turn_to_largest(&sides[0]) || !turn_to_largest(&sides[1]))
            return EXIT_TROUBLE;
        for (int side = 0; side < 2; side++)
            gh_read_gauges(sides[side].service, false, whole_run, gauges[side]);
    }
    if (whole_tree && whole_run && !turn_to_the_like_of(&sides[0], sides[1].view->process))
        return EXIT_TROUBLE;
    struct gh_view views[2] = {*sides[0].view, *sides[1].view};
    struct gh_diff_sides about = {.names = operands,
                                  .gauge = {gauges[0][GH_GAUGE_RESIDENT], gauges[1][GH_GAUGE_RESIDENT]},
                                  .services = {sides[0].service, sides[1].service},
                                  .views = {sides[0].view, sides[1].view},
                                  .whole_tree = whole_tree,
                                  .whole_run = whole_run};
    for (int side = 0; side < 2 && whole_tree; side++) {
        sides[side].summed = gh_sum_service(sides[side].service, whole_run);
        views[side] = sides[side].summed.merged;
    }
    struct gh_diff diff = gh_diff_views(&views[0], &views[1]);
    if (chosen.json)
        gh_print_json_with_sites(stdout, gh_diff_json(&about), diff.has_sites ? stack_json : NULL, &diff,
                                 diff.stack_count);
    else
        gh_print_diff(stdout, &diff, &about, chosen.site_limit);
    gh_diff_free(&diff);
    return chosen.has_limit ? judge(sides, gauges) : GH_EXIT_OK;
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct side sides[2] = {0};
    int status = EXIT_TROUBLE;
    gh_debuginfod_allow(false);
    if (open_side(operands[0], &sides[0]) && open_side(operands[1], &sides[1])) {
        gh_rename_sites(sides[0].viewer);
        gh_rename_sites(sides[1].viewer);
        status = compare(sides, operands);
    }
    for (int side = 0; side < 2; side++) {
        gh_summed_free(&sides[side].summed);
        if (sides[side].service)
            gh_service_close(sides[side].service);
        gh_viewer_close(sides[side].viewer);
        free(sides[side].path);
    }
    return status;
}

const struct gh_command gh_diff_command = {
    .name = "diff",
    .synopsis = "FILE[@WHEN] FILE[@WHEN] [OPTION]...",
    .summary = "compare two recordings or two moments, by part and by site",
    .description =
        "WHEN is peak (the default), end, a mark's label, or a time such as 30s. A PID in place of a file "
        "stands for that process as it is now, and a core for its one moment. Sites are matched by the names "
        "of their functions, so two "
        "builds of a program can be compared.\n"
        "--fail-over judges the whole service: two whole runs by the sum of each process's own peak, and two "
        "moments by the memory with each page counted once. The exit status is 0, 1 if growth is over that "
        "limit, and 2 if the comparison could not be made, as when a run crashed or its recording is "
        "unfinished.",
    .examples = "glassheap diff server" GH_RECORDING_SUFFIX "@10s server" GH_RECORDING_SUFFIX "@end\n"
                "glassheap diff main" GH_RECORDING_SUFFIX " branch" GH_RECORDING_SUFFIX " --fail-over 10M",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_FILE,
    .operand_name = "two recordings to compare",
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
