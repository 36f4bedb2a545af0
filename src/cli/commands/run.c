/* glassheap run: starts a command on the library, and records it. */
#include "base/parse.h"
#include "base/text.h"
#include "cli/commands/recorder_flags.h"
#include "cli/common/cores.h"
#include "cli/common/deferred.h"
#include "cli/launch/descriptors.h"
#include "cli/launch/program.h"
#include "cli/launch/supervisor.h"
#include "cli/launch/systemd.h"
#include "cli/outputs/report/report.h"
#include "cli/probes/cold/cold.h"
#include "inspect/recorder_link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static struct gh_recorder_options options;
static const char *guard;
static uint64_t guard_bytes, sample_bytes, cold_after_ms;
static bool sample_bytes_given, cold, follow;

static bool has_lost_limit;
static uint64_t lost_limit_bytes;
static enum gh_verdict verdict = GH_VERDICT_UNKNOWN;

struct launch {
    char **arguments;
    char *path, *preload, *command;
    struct gh_relay *relay;
    struct gh_descriptors descriptors;
};

/* A later option wins, so the user's own come first. */
static void add_option(const char *name, uint64_t value) {
    const char *before = getenv("GLASSHEAP_OPTIONS");
    bool has_others = before != NULL && *before != '\0';
    char *after = xasprintf("%s%s%s=%" PRIu64, has_others ? before : "", has_others ? ":" : "", name, value);
    setenv("GLASSHEAP_OPTIONS", after, 1);
    free(after);
}

/* glibc's string functions for AVX-512 use masked loads, which are very slow beside a page that is missing,
 * and every guarded block ends at one. A later tunable wins, so the user's own choice does. */
static void avoid_masked_loads(void) {
#ifdef __x86_64__
    const char *own = getenv("GLIBC_TUNABLES");
    /* __builtin_cpu_supports would ask at every start, and a virtual machine takes long to answer. */
    unsigned features = 0, unused = 0;
    if (!__get_cpuid_count(7, 0, &unused, &features, &unused, &unused) || (features & bit_AVX512VL) == 0)
        return;
    char *all = xasprintf("glibc.cpu.hwcaps=-AVX512VL%s%s", own != NULL ? ":" : "", own != NULL ? own : "");
    setenv("GLIBC_TUNABLES", all, 1);
    free(all);
#endif
}

static void set_environment(const struct launch *launch) {
    if (*launch->preload != '\0')
        setenv("LD_PRELOAD", launch->preload, 1);
    if (sample_bytes_given)
        add_option("sample_bytes", sample_bytes);
    if (guard != NULL)
        add_option("guard_bytes", guard_bytes);
    if (options.guards_all)
        avoid_masked_loads();
    if (options.cold_idle_ms != 0)
        add_option("cold", 1);
}

static void become_command(const struct launch *launch, const struct gh_supervisor *supervisor,
                           uint64_t token) {
    const char *outer = getenv(GH_RECORDER_VARIABLE);
    char *recorders = xasprintf("%" PRIu64 ":%d%s%s", token, getpid(), outer ? "," : "", outer ? outer : "");
    setenv(GH_RECORDER_VARIABLE, recorders, 1);
    free(recorders);
    setenv(GH_BELL_VARIABLE, options.library, 1);
    if (options.scans)
        setenv(GH_SCAN_VARIABLE, "1", 1);
    gh_hand_over_service(launch->relay, getppid());
    set_environment(launch);
    /* Last, since a signal must not end it while it holds a lock of the heap that it shares with us. */
    gh_supervisor_restore_signals(supervisor);
    execvp(launch->path, launch->arguments);
}

static void say_unrecorded(const struct launch *launch) {
    gh_say("%s runs, but is not recorded", lbasename(launch->path));
}

/* A recording that cannot be made is no reason to keep a program from running. It takes our place. */
static int run_unrecorded(const struct launch *launch, const struct gh_supervisor *supervisor) {
    if (has_lost_limit) {
        gh_say("--fail-over needs a recording, so %s is not started", lbasename(launch->path));
        return GH_EXIT_NOT_STARTED;
    }
    say_unrecorded(launch);
    gh_supervisor_cancel(supervisor);
    set_environment(launch);
    execvp(launch->path, launch->arguments);
    return gh_explain_exec_failure(launch->path, errno);
}

enum { NO_ROOM = -1 };

static int say_no_room(void) {
    gh_say("cannot start the recorder: %s; check the limits on processes, open files and memory",
           strerror(errno));
    return NO_ROOM;
}

/* Without these, no process could be read. */
static bool has_spare_descriptors(void) {
    int spare[6];
    size_t count = 0;
    while (count < GH_COUNT_OF(spare) && (spare[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(spare[i]);
    return count == GH_COUNT_OF(spare);
}

/* Gives a pipe for await_exec, or NO_ROOM. */
static int start_command(const struct launch *launch, const struct gh_supervisor *supervisor, uint64_t token,
                         pid_t *child) {
    int failures[2];
    if (!has_spare_descriptors() || pipe2(failures, O_CLOEXEC) != 0)
        return say_no_room();
    /* Not fork, whose copy of our mappings the command would wait for twice. The child changes our
     * environment, which nothing reads for those variables again. */
    // NOLINTBEGIN(clang-analyzer-*fork,bugprone-unsafe-functions,cert-msc*)
    pid_t pid = vfork();
    if (pid == 0) {
        become_command(launch, supervisor, token);
        int error = errno;
        _exit(write(failures[1], &error, sizeof error) == sizeof error ? GH_EXIT_NOT_STARTED
                                                                       : GH_EXIT_NOT_EXECUTABLE);
    }
    // NOLINTEND(clang-analyzer-*fork,bugprone-unsafe-functions,cert-msc*)
    *child = pid;
    int result = *child < 0 ? say_no_room() : failures[0];
    close(failures[1]);
    if (*child < 0)
        close(failures[0]);
    return result;
}

/* Gives 0, or the exit status of a failure. */
static int await_exec(const struct launch *launch, int failures, pid_t child) {
    int error = 0;
    bool has_failed = read(failures, &error, sizeof error) == sizeof error;
    close(failures);
    if (!has_failed)
        return 0;
    waitpid(child, NULL, 0);
    return gh_explain_exec_failure(launch->path, error);
}

static bool sum_up(struct gh_recording *recording, FILE *out) {
    char *path = xstrdup(gh_recording_path(recording));
    bool has_report = gh_print_run_summary(recording, out);
    if (options.scans)
        verdict = gh_judge_losses(path, has_lost_limit ? lost_limit_bytes : GH_UNMEASURED);
    free(path);
    return has_report;
}

static void finish(struct gh_recorder *recorder) {
    if (!gh_recorder_finish(recorder, sum_up) && verdict == GH_VERDICT_WITHIN)
        verdict = GH_VERDICT_UNKNOWN;
}

static void record_until_over(struct gh_recorder *recorder, struct gh_supervisor *supervisor) {
    for (ssize_t got = -1; got != 0;) {
        struct gh_child_end end;
        if (gh_recorder_step(recorder, supervisor->endings[0])) {
            while ((got = read(supervisor->endings[0], &end, sizeof end)) == sizeof end)
                gh_recorder_note_end(recorder, end.pid, end.wait_status);
        } else if (!follow && gh_recorder_note_early_end(recorder)) {
            finish(recorder);
            gh_witness_stop(&supervisor->witness);
            gh_supervisor_join(supervisor);
            return;
        }
    }
    gh_supervisor_join(supervisor);
    gh_recorder_note_end(recorder, supervisor->child, supervisor->wait_status);
    finish(recorder);
}

/* Gives 0 and the command's status from wait, or the exit status of a failure to start it. */
static int run_recorded(struct launch *launch, int *wait_status) {
    struct gh_supervisor supervisor;
    if (!gh_supervisor_prepare(&supervisor)) {
        say_no_room();
        return run_unrecorded(launch, &supervisor);
    }
    if (launch->descriptors.has_fcntl_lock) {
        gh_say("glassheap was started with an fcntl lock, which a child would not have; to record the "
               "program, lock with "
               "flock, or use `glassheap record %d`",
               getpid());
        return run_unrecorded(launch, &supervisor);
    }
    if (has_lost_limit && !gh_load_deferred())
        return run_unrecorded(launch, &supervisor);
    bool is_refused = false;
    struct gh_recorder *recorder = gh_check_proc() ? gh_recorder_open(&options, lbasename(launch->path),
                                                                      launch->command, true, &is_refused)
                                                   : NULL;
    if (recorder == NULL)
        return is_refused ? GH_EXIT_NOT_STARTED : run_unrecorded(launch, &supervisor);
    launch->relay = gh_relay_open();
    bool takes_library = gh_program_takes_library(launch->path);
    pid_t child = 0;
    int failures = start_command(launch, &supervisor, gh_recorder_token(recorder), &child);
    if (failures == NO_ROOM) {
        gh_recorder_discard(recorder);
        gh_relay_close(launch->relay);
        launch->relay = NULL;
        return run_unrecorded(launch, &supervisor);
    }
    gh_supervisor_note_early_signals(&supervisor);
    int failure = await_exec(launch, failures, child);
    if (failure != 0) {
        gh_recorder_discard(recorder);
        return failure;
    }
    gh_make_way_for(child);
    gh_witness_start(&supervisor.witness);
    gh_relay_start(launch->relay, child);
    gh_recorder_set_root(recorder, child, supervisor.witness.pid, takes_library);
    bool is_recorded = gh_recorder_start_writing(recorder);
    if (!is_recorded)
        say_unrecorded(launch);
    gh_let_go_of_descriptors(&launch->descriptors);
    bool has_thread = gh_supervisor_start(&supervisor, child, follow);
    /* At once, or the command would wait for answers that nobody gives. */
    if (is_recorded && !has_thread)
        gh_recorder_discard(recorder);
    if (is_recorded && has_thread)
        record_until_over(recorder, &supervisor);
    else
        gh_supervisor_join(&supervisor);
    gh_witness_reap(&supervisor.witness);
    *wait_status = supervisor.wait_status;
    return 0;
}

/* Gives NULL, or what is wrong. */
static const char *read_guard(void) {
    struct gh_text text = gh_text_trim(gh_text_of(guard));
    guard_bytes = 1;
    const char *problem =
        gh_text_is(text, "all") ? NULL : gh_parse_size(text.start, text.length, &guard_bytes);
    return problem == NULL && guard_bytes > 1024 * GH_GIB ? "it is above 1 TiB" : problem;
}

static int run(int count, char **arguments) {
    const char *guard_problem = guard != NULL ? read_guard() : NULL;
    if (guard_problem != NULL)
        return gh_fail_usage(&gh_run_command, "--guard takes a size or 'all', not '%s': %s", guard,
                             guard_problem);
    if (cold || cold_after_ms != 0)
        options.cold_idle_ms = cold_after_ms != 0 ? cold_after_ms : GH_COLD_DEFAULT_IDLE_MS;
    if (options.cold_idle_ms != 0 && sample_bytes_given && sample_bytes == 0)
        return gh_fail_usage(&gh_run_command,
                             "--cold watches sampled blocks, and --sample-bytes 0 samples none");
    options.guards_all = guard != NULL && guard_bytes == 1;
    options.scans |= has_lost_limit;
    options.tell_crash = gh_tell_crash;
    int failure = GH_EXIT_NOT_STARTED;
    int wait_status = 0;
    struct launch launch = {.arguments = arguments, .path = gh_find_program(arguments[0], &failure)};
    launch.command = xstrdup(arguments[0]);
    for (int i = 1; i < count && strlen(launch.command) < GH_COMMAND_TEXT; i++)
        launch.command = reconcat(launch.command, launch.command, " ", arguments[i], NULL);
    char *library =
        launch.path != NULL ? gh_find_installed("libglassheap.so", "../lib/libglassheap.so") : NULL;
    options.library = library;
    gh_list_descriptors(&launch.descriptors);
    /* To open and close the program would end a lock on it. */
    const char *to_look_at = launch.descriptors.has_fcntl_lock ? NULL : launch.path;
    if (library != NULL && (launch.preload = gh_preload_list(library, to_look_at)) != NULL)
        failure = run_recorded(&launch, &wait_status);
    gh_relay_close(launch.relay);
    free(library);
    free(launch.descriptors.items);
    free(launch.command);
    free(launch.preload);
    free(launch.path);
    if (failure == 0 && wait_status == 0 && has_lost_limit)
        return (int)verdict;
    return failure != 0 ? failure : gh_end_like(wait_status);
}

static const struct gh_flag flags[] = {
    GH_RECORDER_FLAGS(options),
    {.name = "sample-bytes",
     .kind = GH_FLAG_SIZE,
     .value = &sample_bytes,
     .given = &sample_bytes_given,
     .value_name = "SIZE",
     .help = "the mean number of allocated bytes between samples, 512 KiB if not set; 1 samples every block, "
             "and 0 none"},
    {.name = "guard",
     .kind = GH_FLAG_TEXT,
     .value = &guard,
     .value_name = "SIZE|all",
     .suggestions = "all",
     .help = "stop an access out of bounds or after free at its instruction: in every block, or in one for "
             "each SIZE "
             "that is allocated"},
    {.name = "cold",
     .kind = GH_FLAG_SWITCH,
     .value = &cold,
     .help = "find the live memory that nothing has read or written lately, by allocation site"},
    {.name = "cold-after",
     .kind = GH_FLAG_DURATION,
     .value = &cold_after_ms,
     .value_name = "TIME",
     .minimum = GH_COLD_MIN_IDLE_MS,
     .help = "how long memory must go untouched to be cold, 2s if not set; implies --cold"},
    {.name = "leaks",
     .kind = GH_FLAG_SWITCH,
     .value = &options.scans,
     .help = "find what is lost and who holds the rest, at each mark and at the exit of each process"},
    {.name = "fail-over",
     .kind = GH_FLAG_SIZE,
     .value = &lost_limit_bytes,
     .given = &has_lost_limit,
     .value_name = "SIZE",
     .help = "if the command succeeds, exit with status 1 if a process has lost more than this, and 2 if "
             "that cannot be told; implies --leaks"},
    {.name = "follow",
     .kind = GH_FLAG_SWITCH,
     .value = &follow,
     .help = "go on until every process that the command started has ended, as for a daemon"},
};

const struct gh_command gh_run_command = {
    .name = "run",
    .synopsis = "[OPTION]... [--] COMMAND [ARGUMENT]...",
    .summary = "run a program on glassheap, record it, and say where its memory was",
    .description = "Runs COMMAND with the glassheap allocator preloaded, and records it and every process "
                   "that it starts in "
                   "one file. When it ends, prints on standard error where its resident memory was at the "
                   "peak and at exit.\n"
                   "The command keeps its standard streams and its terminal, and gets the signals that are "
                   "sent to glassheap. "
                   "The exit status, or the death by a signal, is the command's. If the command was never "
                   "started, the status "
                   "is 127 (not found), 126 (not executable) or 125 (any other cause).",
    .examples = "glassheap run -- python3 job.py\n"
                "glassheap run -o build.glassheap -- make -j8\n"
                "glassheap run --cold --follow -- ./server --daemon",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_COMMAND_LINE,
    .operand_name = "the command to run",
    .min_operands = 1,
    .max_operands = GH_ANY_NUMBER,
    .run = run,
};
