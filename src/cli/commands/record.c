/* glassheap record: records a process that is already running. */
#include "base/clock.h"
#include "cli/commands/recorder_flags.h"
#include "cli/outputs/report/report.h"
#include "inspect/inspect.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static struct gh_recorder_options options;
static uint64_t duration_ms;

/* A process without the library is still worth recording. One that we may not read is not. */
static bool check_readable(pid_t pid, char name[GH_NAME_TEXT], char command[GH_COMMAND_TEXT]) {
    struct gh_collector *collector = NULL;
    struct gh_snapshot *snapshot = NULL;
    enum gh_inspect_error error = gh_collector_open(pid, &collector);
    if (error == GH_INSPECT_OK)
        error = gh_collect(collector, GH_DEPTH_TICK, &snapshot);
    enum gh_inspect_error problem = error != GH_INSPECT_OK ? error : snapshot->books;
    if (problem != GH_INSPECT_OK && problem != GH_INSPECT_NOT_STARTED)
        gh_say("process %d: %s", pid, gh_inspect_error_names[problem].meaning);
    if (error == GH_INSPECT_OK) {
        memcpy(name, snapshot->name, GH_NAME_TEXT);
        memcpy(command, snapshot->command, GH_COMMAND_TEXT);
    }
    if (collector != NULL)
        gh_collector_close(collector);
    return error == GH_INSPECT_OK;
}

/* The file that holds the library's code in that process, to free. */
static char *library_of(pid_t pid) {
    char *mappings = gh_read_file(NULL, "/proc/%d/maps", pid), *library = NULL;
    char *name = mappings != NULL ? strstr(mappings, "/libglassheap.so") : NULL;
    if (name != NULL) {
        name[strcspn(name, "\n")] = '\0';
        const char *line = strrchr(mappings, '\n');
        library = xasprintf("/proc/%d/root%s", pid, strchr(line != NULL ? line : mappings, '/'));
    }
    free(mappings);
    return library != NULL ? library : xasprintf("/proc/%d/exe", pid);
}

/* Readable when we are asked to stop. A signal that was ignored, as under nohup, stays so. */
static int open_interrupts(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < GH_COUNT_OF(endings); i++) {
        struct sigaction action = {0};
        sigaction(endings[i], NULL, &action);
        if (action.sa_handler != SIG_IGN || endings[i] != SIGHUP)
            sigaddset(&wanted, endings[i]);
    }
    sigset_t blocked = wanted;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    return sigprocmask(SIG_BLOCK, &blocked, NULL) == 0 ? signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)
                                                       : -1;
}

static void record_until_over(struct gh_recorder *recorder, int interrupts) {
    uint64_t began_ms = gh_now_ms();
    while (gh_recorder_has_work(recorder) && (duration_ms == 0 || gh_now_ms() - began_ms < duration_ms)) {
        struct signalfd_siginfo signal;
        if (gh_recorder_step(recorder, interrupts) && read(interrupts, &signal, sizeof signal) > 0)
            return;
    }
}

static int record(int count, char **operands) {
    (void)count;
    pid_t pid = 0;
    char name[GH_NAME_TEXT], command[GH_COMMAND_TEXT];
    if (!gh_pid_operand(operands[0], &pid) || !check_readable(pid, name, command))
        return GH_EXIT_FAILURE;
    int interrupts = open_interrupts();
    if (interrupts < 0)
        return gh_fail("cannot watch for signals: %s; check the limit on open files", strerror(errno));
    char *library = library_of(pid);
    options.library = library;
    options.tell_crash = gh_tell_crash;
    struct gh_recorder *recorder = gh_recorder_open(&options, name, command, false, &(bool){false});
    if (recorder == NULL || !gh_recorder_start_writing(recorder)) {
        free(library);
        return GH_EXIT_FAILURE;
    }
    gh_recorder_set_root(recorder, pid, 0, false);
    /* The first step attaches, so whoever has seen the next line can rely on marks. */
    gh_recorder_step(recorder, interrupts);
    free(library);
    char duration[GH_DURATION_TEXT];
    gh_say("recording %s (pid %d) to %s %s%s; interrupt to stop sooner", name, pid,
           gh_recorder_path(recorder), duration_ms != 0 ? "for " : "until it ends",
           duration_ms != 0 ? gh_format_duration(duration, duration_ms) : "");
    record_until_over(recorder, interrupts);
    close(interrupts);
    return gh_recorder_finish(recorder, gh_print_run_summary) ? GH_EXIT_OK : GH_EXIT_FAILURE;
}

static const struct gh_flag flags[] = {
    GH_RECORDER_FLAGS(options),
    {.name = "duration",
     .kind = GH_FLAG_DURATION,
     .value = &duration_ms,
     .value_name = "TIME",
     .minimum = 1,
     .help = "stop after this long"},
};

const struct gh_command gh_record_command = {
    .name = "record",
    .synopsis = "PID [OPTION]...",
    .summary = "record a process that is already running",
    .description =
        "Records a running process and its descendants, until they have all ended, the duration is over, or "
        "glassheap is interrupted. They are read while they run, and run on afterwards. A thread waits for "
        "its reading at a mark, at exit, for at most 100 ms at a new high of the heap, and for at most 25 ms "
        "at a fork.\n"
        "It takes the rights that a debugger needs, or a process that was started with "
        "GLASSHEAP_OPTIONS=allow_inspect=1. Of a process without the library, only the kernel's figures are "
        "recorded.",
    .examples = "glassheap record 4120 --duration 30s\n"
                "glassheap record 4120 -o server.glassheap --interval 1s",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID,
    .operand_name = "the id of the process to record",
    .min_operands = 1,
    .max_operands = 1,
    .run = record,
};
