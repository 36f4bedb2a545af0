/* The option profile_memory: one line on the split of RSS every 100 ms, from two threads that exist only
 * under it. One keeps the time and writes to standard error; the other does all that opens a file (apart.h).
 *
 * The file is opened for each line, so that it can be rotated. It is appended to, so that neither a second
 * run nor an exec loses what it holds. */
#include "base/clock.h"
#include "base/options.h"
#include "base/sys.h"
#include "entry/apart.h"
#include "entry/helper_thread.h"
#include "entry/start.h"
#include "inspect/inspect.h"
#include "inspect/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PERIOD_MS = 100, DEEP_COST_FACTOR = 4, TAIL_BYTES = 512 };

static struct {
    char first_path[PATH_MAX]; /* absolute, or empty for standard error */
    char path[PATH_MAX + 16];  /* this process's */
    bool is_regular_file;
    const char *problem, *detail; /* the first */
    bool has_warned;
    struct gh_collector *collector;
    struct gh_snapshot *snapshot; /* NULL if the last reading failed */
    uint64_t started_ms, deep_due_ms;
    uint64_t lines;
} memory_profile;

static int open_output(void) {
    if (memory_profile.path[0] == '\0')
        return STDERR_FILENO;
    return (int)GH_SYSCALL(SYS_openat, AT_FDCWD, memory_profile.path,
                           O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
}

static void note_problem(const char *problem, const char *detail) {
    if (memory_profile.problem)
        return;
    memory_profile.problem = problem;
    memory_profile.detail = detail;
}

static void warn_once(void) {
    if (memory_profile.problem && !memory_profile.has_warned)
        gh_warn("profile_memory %s: %s", memory_profile.problem, memory_profile.detail);
    memory_profile.has_warned = memory_profile.problem != NULL;
}

/* Splitting the heap takes time in step with its size. Where that is too long for every line, the lines in
 * between give the heap as one figure. */
static void measure(void) {
    struct gh_snapshot *snapshot = NULL;
    uint64_t now_ms = gh_now_ms();
    enum gh_depth depth = now_ms >= memory_profile.deep_due_ms ? GH_DEPTH_DEEP : GH_DEPTH_TICK;
    enum gh_inspect_error error = memory_profile.collector
                                      ? GH_INSPECT_OK
                                      : gh_collector_open_self(&gh_root, &memory_profile.collector);
    if (!error)
        error = gh_collect(memory_profile.collector, depth, &snapshot);
    if (error)
        note_problem("cannot measure this process", gh_inspect_error_names[error].meaning);
    else if (depth == GH_DEPTH_DEEP)
        memory_profile.deep_due_ms = now_ms + snapshot->took_us / 1000 * DEEP_COST_FACTOR;
    memory_profile.snapshot = snapshot;
}

static void write_line(void) {
    struct gh_printer printer;
    int descriptor = open_output();
    if (descriptor < 0) {
        note_problem("cannot write its file; check that the folder exists and that this user may write there",
                     memory_profile.path);
        return;
    }
    gh_printer_to_descriptor_unasked(&printer, descriptor);
    gh_print_profile_line(&printer, memory_profile.snapshot, gh_now_ms() - memory_profile.started_ms,
                          memory_profile.lines++);
    gh_flush(&printer);
    if (memory_profile.path[0] != '\0')
        GH_SYSCALL(SYS_close, descriptor);
}

static void sleep_until_next_period(void) {
    uint64_t left_ms = PERIOD_MS - (gh_now_ms() - memory_profile.started_ms) % PERIOD_MS;
    struct timespec time = {.tv_nsec = (long)left_ms * 1000000};
    while (GH_SYSCALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time, &time) == -EINTR)
        continue;
}

static void run_where_it_writes(void (*work)(void), const char *path) {
    if (path[0] == '\0' || strcmp(path, "stderr") == 0 || strcmp(path, "stdout") == 0)
        work();
    else
        gh_run_apart(work);
}

static void write_lines(void) {
    for (sleep_until_next_period(); !gh_helper_should_end(); sleep_until_next_period()) {
        gh_run_apart(measure);
        if (memory_profile.snapshot && memory_profile.snapshot->threads_live > 0)
            run_where_it_writes(write_line, memory_profile.path);
        if (memory_profile.problem)
            run_where_it_writes(warn_once, gh_options.log_path);
    }
    gh_apart_end();
}

static void start_threads(void) {
    static struct gh_helper_thread writer = {.name = "glassheap-rss", .run = write_lines};
    if (gh_apart_start()) {
        if (gh_start_helper_thread(&writer) == 0)
            return;
        gh_apart_end();
    }
    note_problem("cannot start its threads",
                 "check the limits on processes and on address space, and that the "
                 "sandbox allows close_range or unshare");
    warn_once();
}

static void begin(bool has_own_file) {
    if (has_own_file && memory_profile.is_regular_file)
        gh_format(memory_profile.path, sizeof memory_profile.path, "%s.%ld", memory_profile.first_path,
                  GH_SYSCALL(SYS_getpid));
    else
        gh_format(memory_profile.path, sizeof memory_profile.path, "%s", memory_profile.first_path);
    memory_profile.collector = NULL; /* a child's copy of its parent's is wiped */
    memory_profile.started_ms = gh_now_ms();
    memory_profile.deep_due_ms = memory_profile.lines = 0;
}

static void restart_in_child(void) {
    int saved_errno = errno;
    begin(true);
    start_threads();
    errno = saved_errno;
}

/* Whether the file's last line is of another process that still runs, such as the one that started us. */
static bool is_in_use(uint64_t file_bytes) {
    char tail[TAIL_BYTES + 1] = "";
    long descriptor = GH_SYSCALL(SYS_openat, AT_FDCWD, memory_profile.first_path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    long length =
        GH_SYSCALL(SYS_pread64, descriptor, tail, TAIL_BYTES, gh_minus_or_zero(file_bytes, TAIL_BYTES));
    GH_SYSCALL(SYS_close, descriptor);
    tail[GH_MAX(length - 1, 0)] = '\0';
    char *newline = strrchr(tail, '\n');
    char *line = newline ? newline + 1 : tail;
    uint64_t writer = gh_take_prefix(&line, "==") ? gh_take_number(&line, 10) : 0;
    return writer > 0 && writer <= INT_MAX && (long)writer != GH_SYSCALL(SYS_getpid) &&
           GH_SYSCALL(SYS_kill, writer, 0) != -ESRCH;
}

/* Gives whether this process needs a file of its own. */
static bool choose_file(const char *name) {
    char *path = memory_profile.first_path;
    if (name[0] != '/' && GH_SYSCALL(SYS_getcwd, path, PATH_MAX - GH_OPTION_TEXT - 1) <= 0)
        path[0] = '\0';
    size_t length = strlen(path);
    gh_format(path + length, PATH_MAX - length, "%s%s", length > 0 ? "/" : "", name);
    struct stat file = {.st_mode = S_IFREG};
    GH_SYSCALL(SYS_newfstatat, AT_FDCWD, path, &file, 0);
    /* /dev/stdout may lead to a regular file, but no file can be made beside it. */
    memory_profile.is_regular_file =
        S_ISREG(file.st_mode) && strncmp(path, "/dev/std", strlen("/dev/std")) != 0;
    return memory_profile.is_regular_file && is_in_use((uint64_t)file.st_size);
}

__attribute__((constructor)) static void start_memory_profile(void) {
    gh_start();
    const char *name = gh_options.profile_memory;
    if (name[0] == '\0')
        return;
    begin(strcmp(name, "stderr") != 0 && choose_file(name));
    /* The first line comes before main, so that the file is known as ours before any child looks at it. */
    measure();
    if (memory_profile.snapshot)
        write_line();
    if (memory_profile.problem) {
        warn_once();
        gh_collector_close(memory_profile.collector);
        return;
    }
    pthread_atfork(NULL, NULL, restart_in_child);
    start_threads();
}
