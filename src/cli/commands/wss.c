/* `glassheap wss`: the intervals, and their text and JSON. */
#include "base/clock.h"
#include "cli/commands/command.h"
#include "cli/probes/cold/meter.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <unistd.h>

enum { MAPPINGS_SHOWN = 15 };

static uint64_t interval_ms;
static uint64_t interval_count;
static bool cumulative;
static bool all_mappings;
static bool as_json;

struct session {
    pid_t pid;
    char *name;
    uint64_t started_ms;
    uint64_t intervals_done;
    bool is_exact;
    struct gh_wss_reading last;
    json_t *series; /* the touched bytes of each interval */
};

static void print_figures(uint64_t touched_bytes, uint64_t resident_bytes) {
    char touched[GH_SIZE_TEXT];
    char resident[GH_SIZE_TEXT];
    printf("%10s %10s %5.0f%%", gh_format_size(touched, touched_bytes),
           gh_format_size(resident, resident_bytes),
           100.0 * (double)touched_bytes / (double)GH_MAX(resident_bytes, 1));
}

static void print_interval(const struct session *session) {
    char interval[GH_DURATION_TEXT];
    if (session->intervals_done == 0)
        printf("%s (pid %d): pages read or written %s %s\n\n   touched   resident  share      after\n",
               session->name, session->pid,
               cumulative ? "since the start, read every" : "in each interval of",
               gh_format_duration(interval, interval_ms));
    print_figures(session->last.touched_bytes, session->last.resident_bytes);
    printf(" %8.2f s\n", (double)(gh_now_ms() - session->started_ms) / 1000);
}

static void print_mappings(const struct session *session) {
    const struct gh_wss_reading *reading = &session->last;
    printf("\nBy mapping%s:\n\n   touched   resident  share  address       mode  name\n",
           session->intervals_done > 1 && !cumulative ? ", in the last interval" : "");
    struct gh_wss_reading rest = {0};
    for (size_t i = 0; i < reading->count; i++) {
        const struct gh_wss_mapping *mapping = &reading->mappings[i];
        /* A large mapping that nothing touches is as much news as a busy one. */
        bool is_large = mapping->resident_bytes >= reading->resident_bytes / 20;
        if (all_mappings || is_large || (i < MAPPINGS_SHOWN && mapping->touched_bytes > 0)) {
            print_figures(mapping->touched_bytes, mapping->resident_bytes);
            printf("  %012" PRIx64 "  %s  %s\n", mapping->start, mapping->permissions,
                   *mapping->name ? mapping->name : "[anonymous]");
        } else {
            rest.count++;
            rest.touched_bytes += mapping->touched_bytes;
            rest.resident_bytes += mapping->resident_bytes;
        }
    }
    if (rest.count > 0) {
        print_figures(rest.touched_bytes, rest.resident_bytes);
        printf("  %zu more, which --all lists\n", rest.count);
    }
    char size[GH_SIZE_TEXT];
    if (reading->huge_bytes > 0)
        printf("\n%s is in huge pages, where one access makes the whole page count as touched.\n",
               gh_format_size(size, reading->huge_bytes));
    if (!session->is_exact)
        puts("\nPages that stay in the TLB for a whole interval go uncounted: at most a few thousand for "
             "each\n"
             "processor. On this kernel, flushing it would clear the process's soft-dirty bits.");
    if (reading->hugetlb_bytes > 0)
        printf("\n%s of hugetlb pages is left out: the kernel does not say whether they were touched.\n",
               gh_format_size(size, reading->hugetlb_bytes));
}

/* Takes the reference. */
static void write_json(const char *before, json_t *value, size_t flags) {
    (void)fputs(before, stdout);
    json_dumpf(value, stdout, JSON_COMPACT | flags);
    json_decref(value);
}

static json_t *mapping_json(const struct gh_wss_mapping *mapping) {
    return json_pack(
        "{s:o, s:o, s:s, s:s?, s:I, s:I, s:I}", "start", json_sprintf("0x%" PRIx64, mapping->start), "end",
        json_sprintf("0x%" PRIx64, mapping->end), "permissions", mapping->permissions, "name",
        *mapping->name ? mapping->name : NULL, "touched_bytes", (json_int_t)mapping->touched_bytes,
        "resident_bytes", (json_int_t)mapping->resident_bytes, "huge_bytes", (json_int_t)mapping->huge_bytes);
}

/* The output is one object, but its intervals are written as they end, so that a long run does not hoard
 * them. */
static void write_interval_json(const struct session *session) {
    const struct gh_wss_reading *reading = &session->last;
    if (session->intervals_done == 0) {
        write_json("{",
                   json_pack("{s:i, s:i, s:s, s:b, s:b}", "format", 1, "pid", session->pid, "name",
                             session->name, "cumulative", cumulative, "tlb_flushed", session->is_exact),
                   JSON_EMBED);
        (void)fputs(",\"intervals\":[", stdout);
    }
    json_t *mappings = json_array();
    for (size_t i = 0; i < reading->count; i++)
        json_array_append_new(mappings, mapping_json(&reading->mappings[i]));
    write_json(session->intervals_done == 0 ? "" : ",",
               json_pack("{s:I, s:I, s:I, s:I, s:I, s:o}", "window_ms", (json_int_t)reading->window_ms,
                         "touched_bytes", (json_int_t)reading->touched_bytes, "resident_bytes",
                         (json_int_t)reading->resident_bytes, "huge_bytes", (json_int_t)reading->huge_bytes,
                         "hugetlb_bytes", (json_int_t)reading->hugetlb_bytes, "mappings", mappings),
               0);
    json_array_append_new(session->series, json_integer((json_int_t)reading->touched_bytes));
}

/* In the shape of a report's. Separate intervals do not tell how many distinct pages they touched together.
 */
static void write_working_set_json(const struct session *session) {
    bool knows_total = cumulative || session->intervals_done == 1;
    write_json("],\"working_set\":",
               json_pack("{s:I, s:o?, s:[{s:I, s:O, s:b}]}", "granularity", (json_int_t)sysconf(_SC_PAGESIZE),
                         "total_bytes",
                         knows_total ? json_integer((json_int_t)session->last.touched_bytes) : NULL, "series",
                         "period_ms", (json_int_t)interval_ms, "bytes", session->series, "wrapped", false),
               0);
    puts("}");
}

static int explain(const struct session *session, int error) {
    if (error == ESRCH)
        return gh_fail(
            "process %d ended before an interval was over, or is a kernel thread; check the PID, or try "
            "a shorter --interval",
            session->pid);
    if (error == EACCES || error == EPERM)
        return gh_fail(
            "no permission to watch process %d, which is another user's or not dumpable; run glassheap "
            "as root (with CAP_SYS_PTRACE in a container)",
            session->pid);
    if (error == ENOENT)
        return gh_fail("there is no /proc/%d/clear_refs; wss needs a kernel with CONFIG_PROC_PAGE_MONITOR",
                       session->pid);
    return gh_fail("cannot use clear_refs and smaps in /proc/%d: %s", session->pid, strerror(error));
}

/* False if the user ends the wait. */
static bool wait_for_interval(const sigset_t *stop_signals) {
    uint64_t deadline_ms = gh_now_ms() + interval_ms;
    for (uint64_t now_ms = deadline_ms - interval_ms; now_ms < deadline_ms; now_ms = gh_now_ms()) {
        uint64_t left_ms = deadline_ms - now_ms;
        struct timespec left = {(time_t)(left_ms / 1000), (long)(left_ms % 1000) * 1000000};
        if (sigtimedwait(stop_signals, NULL, &left) > 0)
            return false;
    }
    return true;
}

/* Gives 0 or an errno value. An interval that is cut short is not reported. */
static int measure(struct session *session, struct gh_wss_meter *meter) {
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    for (; interval_count == 0 || session->intervals_done < interval_count; session->intervals_done++) {
        int error = cumulative && session->intervals_done > 0 ? 0 : gh_wss_clear(meter);
        if (error)
            return error;
        if (!wait_for_interval(&stop_signals))
            return EINTR;
        struct gh_wss_reading reading = {0};
        error = gh_wss_read(meter, &reading);
        gh_wss_free_reading(error ? &reading : &session->last);
        if (error)
            return error;
        session->last = reading;
        (as_json ? write_interval_json : print_interval)(session);
        if (fflush(stdout) != 0)
            break;
    }
    return 0;
}

static int finish(const struct session *session, int error) {
    if (session->intervals_done == 0 && error == EINTR)
        return gh_fail("stopped before the first interval was over; try a shorter --interval");
    if (session->intervals_done == 0)
        return error ? explain(session, error) : GH_EXIT_FAILURE;
    (as_json ? write_working_set_json : print_mappings)(session);
    (void)fflush(stdout);
    if (error == ESRCH)
        gh_say("process %d has ended", session->pid);
    return error == 0 || error == ESRCH || error == EINTR ? GH_EXIT_OK : explain(session, error);
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct session session = {.started_ms = gh_now_ms()};
    if (!gh_pid_operand(operands[0], &session.pid))
        return GH_EXIT_FAILURE;
    struct gh_wss_meter meter;
    int error = gh_wss_open(&meter, session.pid);
    if (error)
        return explain(&session, error);
    struct gh_process_status process;
    session.name = gh_safe_text(gh_process_status(session.pid, &process) ? process.name : "?");
    session.series = json_array();
    session.is_exact = meter.is_exact;
    int status = finish(&session, measure(&session, &meter));
    json_decref(session.series);
    gh_wss_free_reading(&session.last);
    free(session.name);
    gh_wss_close(&meter);
    return status;
}

static const struct gh_flag flags[] = {
    {.name = "interval",
     .letter = 'i',
     .kind = GH_FLAG_DURATION,
     .value = &interval_ms,
     .value_name = "TIME",
     .default_text = "1s",
     .minimum = 1,
     .maximum = 30 * 86400000UL,
     .help = "the length of one interval"},
    {.name = "count",
     .letter = 'n',
     .kind = GH_FLAG_COUNT,
     .value = &interval_count,
     .value_name = "N",
     .default_text = "1",
     .help = "how many intervals; 0 goes on until Ctrl-C or the process's end"},
    {.name = "cumulative",
     .kind = GH_FLAG_SWITCH,
     .value = &cumulative,
     .help = "count from the start, to see the working set grow with the length of the window"},
    {.name = "all",
     .kind = GH_FLAG_SWITCH,
     .value = &all_mappings,
     .help = "list every mapping that has resident pages"},
    {.name = "json",
     .kind = GH_FLAG_SWITCH,
     .value = &as_json,
     .help = "print one JSON object, with every mapping of every interval"},
};

const struct gh_command gh_wss_command = {
    .name = "wss",
    .synopsis = "PID [OPTION]...",
    .summary = "measure how much of any process's memory is being touched",
    .description =
        "Shows the working set: the resident pages that the process reads or writes in an interval, in total "
        "and "
        "by mapping. The process needs no glassheap library, and its own user needs no root.\n"
        "Pages that are unmapped before an interval ends are not counted. A huge page counts as a whole, and "
        "a "
        "page of a file may count because another process used it.\n"
        "Each interval clears the kernel's referenced bits of the process, which misleads whatever else "
        "reads "
        "them meanwhile: the kernel's page ageing, another wss, or `glassheap run --cold`.",
    .examples = "glassheap wss 4120\nglassheap wss 4120 --interval 10s --count 6 --cumulative",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID,
    .operand_name = "a process id",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
