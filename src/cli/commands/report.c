/* glassheap report */
#include "cli/outputs/report/report.h"
#include "cli/commands/reader_flags.h"
#include "cli/outputs/export/export.h"
#include "cli/probes/core/core.h"
#include "cli/symbols/debuginfod.h"

#include <sys/stat.h>

static struct {
    const char *when, *html_path, *pprof_path, *measure;
    pid_t pid;
    bool json, folded, prometheus, whole_stacks, all;
    uint64_t site_limit;
} chosen;

static const struct gh_flag flags[] = {
    {.name = "at",
     .kind = GH_FLAG_TEXT,
     .value = &chosen.when,
     .value_name = "WHEN",
     .suggestions = "peak end",
     .help = "the moment of a recording: peak (the default), end, a mark's label, or a time such as 30s"},
    {.name = "pid",
     .kind = GH_FLAG_PID,
     .value = &chosen.pid,
     .value_name = "N",
     .help = "the process of a recording; by default the one with the weightiest finding, or else the "
             "highest peak"},
    {.name = "all",
     .kind = GH_FLAG_SWITCH,
     .value = &chosen.all,
     .help = "sum the sites over all processes, with what they inherited counted once"},
    {.name = "sites",
     .kind = GH_FLAG_COUNT,
     .value = &chosen.site_limit,
     .value_name = "N",
     .default_text = "10",
     .minimum = 1,
     .help = "how many sites each table of the text shows"},
    {.name = "stacks",
     .kind = GH_FLAG_SWITCH,
     .value = &chosen.whole_stacks,
     .help = "show whole stacks in the text, each with its own figures"},
    {.name = "json", .kind = GH_FLAG_SWITCH, .value = &chosen.json, .help = "print JSON"},
    {.name = "html",
     .kind = GH_FLAG_PATH,
     .value = &chosen.html_path,
     .value_name = "OUT",
     .help = "write a page that opens offline"},
    {.name = "pprof",
     .kind = GH_FLAG_PATH,
     .value = &chosen.pprof_path,
     .value_name = "OUT",
     .help = "write a gzipped pprof heap profile"},
    {.name = "folded",
     .kind = GH_FLAG_SWITCH,
     .value = &chosen.folded,
     .help = "print folded stacks, for flame graphs"},
    {.name = "by",
     .kind = GH_FLAG_TEXT,
     .value = &chosen.measure,
     .value_name = "MEASURE",
     .suggestions = "live resident pinned cold lost allocated blocks allocations",
     .help = "what --folded counts: live (the default), resident, pinned, cold, lost or allocated bytes, "
             "blocks or "
             "allocations"},
    {.name = "prometheus",
     .kind = GH_FLAG_SWITCH,
     .value = &chosen.prometheus,
     .help = "print metrics in Prometheus's text format"},
    GH_HELPER_FLAG,
    GH_BINARIES_FLAG,
};

/* `summed` is NULL without --all. */
static int write_service(const struct gh_service *service, const struct gh_summed *summed) {
    const struct gh_view *view = service->view, *sites = summed ? &summed->merged : view;
    if (chosen.html_path)
        return gh_export_html(service, chosen.html_path);
    if (!chosen.json) {
        gh_print_report(stdout, service, sites,
                        &(struct gh_text_options){chosen.site_limit, chosen.whole_stacks});
        return GH_EXIT_OK;
    }
    gh_print_report_json(stdout, service, sites);
    if (view->snapshot->books != GH_INSPECT_OK)
        gh_say("process %d: %s", view->snapshot->pid, gh_inspect_error_names[view->snapshot->books].meaning);
    return GH_EXIT_OK;
}

static int write_report(const struct gh_view *view) {
    bool is_export = chosen.pprof_path || chosen.folded || chosen.prometheus;
    struct gh_service *service = chosen.all || !is_export ? gh_service_open(view) : NULL;
    struct gh_summed summed = chosen.all ? gh_sum_service(service, false) : (struct gh_summed){0};
    int status = GH_EXIT_OK;
    if (chosen.prometheus)
        status = chosen.all ? gh_export_prometheus(&summed.merged, &service->sum, stdout)
                            : gh_export_prometheus(view, NULL, stdout);
    else if (chosen.pprof_path)
        status = chosen.all ? gh_export_pprof(summed.views, summed.count, chosen.pprof_path)
                            : gh_export_pprof(&view, 1, chosen.pprof_path);
    else if (chosen.folded)
        status = gh_export_folded_by(chosen.all ? &summed.merged : view,
                                     chosen.measure ? chosen.measure : "live", stdout);
    else
        status = write_service(service, chosen.all ? &summed : NULL);
    gh_summed_free(&summed);
    if (service)
        gh_service_close(service);
    return status;
}

/* An export must never replace a recording, which cannot be made again. */
static bool is_recording(const char *path) {
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    bool is_database = fread(start, sizeof start, 1, file) == 1 && memcmp(start, magic, sizeof magic) == 0;
    fclose(file);
    return is_database;
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    if (chosen.json + chosen.folded + chosen.prometheus + !!chosen.html_path + !!chosen.pprof_path > 1)
        return gh_fail_usage(&gh_report_command,
                             "choose only one of --json, --html, --pprof, --folded and --prometheus");
    if (chosen.measure && !chosen.folded)
        return gh_fail_usage(&gh_report_command, "--by says what --folded counts; add --folded");
    if (chosen.all && chosen.html_path)
        return gh_fail_usage(&gh_report_command,
                             "--all is for the text, --json, --pprof, --folded and --prometheus");
    const char *out_path = chosen.html_path ? chosen.html_path : chosen.pprof_path;
    if (out_path && is_recording(out_path))
        return gh_fail(
            "%s is a recording or another database, which the export would replace; name another file",
            out_path);
    if (out_path && gh_is_core_file(out_path) && is_same_file(out_path, operands[0]))
        return gh_fail("%s is the core, which the export would replace; name another file", out_path);
    struct gh_subject subject;
    if (!gh_subject_operand(operands[0], &subject))
        return GH_EXIT_FAILURE;
    gh_debuginfod_allow(false);
    struct gh_view_error error;
    struct gh_viewer *viewer = gh_viewer_open(&subject, true, &error);
    const struct gh_view *view = viewer ? gh_viewer_load_at(viewer, chosen.pid, chosen.when, &error) : NULL;
    if (view && view->precedes_losses && !chosen.when)
        view = gh_viewer_load_last_scan(viewer, &error);
    int status = view ? write_report(view) : gh_view_fail(&error);
    gh_viewer_close(viewer);
    return status;
}

const struct gh_command gh_report_command = {
    .name = "report",
    .synopsis = "PID|FILE|CORE [OPTION]...",
    .summary = "show where the memory of a process or a recording is, and who holds it",
    .description = "Opens with the whole tree of processes, each page counted once, and with the findings of "
                   "all of them: memory that keeps growing, a site that pins free memory or holds cold "
                   "memory, release that is being skipped, a large cache that thrashes. Then come one "
                   "process's parts of RSS, sites, size classes and large blocks.\n"
                   "A running process is read without being stopped. It shows one moment; growth needs a "
                   "recording, from "
                   "`glassheap run` or `glassheap record`. For a process that does not use the library, only "
                   "the kernel's "
                   "parts are known.\n"
                   "A core file, from the kernel or gcore and compressed or not, shows the heap and its "
                   "sites, but not what was resident.\n"
                   "Separate debug files are looked for in the folders of GLASSHEAP_DEBUG_PATH and in "
                   "/usr/lib/debug, and on the network only if DEBUGINFOD_URLS is set. `glassheap symbolize` "
                   "adds them to a recording.",
    .examples = "glassheap report 4120\n"
                "glassheap report server" GH_RECORDING_SUFFIX " --at end --stacks\n"
                "glassheap report server" GH_RECORDING_SUFFIX " --html report.html",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID_OR_FILE,
    .operand_name = "a process id or a recording",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
