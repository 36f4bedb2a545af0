#include "inspect/process.h"

#include "base/sys.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_VIRTUAL_BYTES = 23,
    FIELD_CODE_START = 26,
    FIELD_STACK_START = 28,
};
enum { FLAG_EXITING = 0x4, FLAG_NO_EXEC_YET = 0x40, FLAG_KERNEL_THREAD = 0x200000, MS_PER_TICK = 10 };

static bool is_not_dumpable(const struct gh_source *source, struct gh_lines *lines) {
    uint64_t real = 0;
    uint64_t effective = 0;
    struct stat file = {.st_uid = 1};
    gh_lines_open(lines, source, "status");
    GH_SYSCALL(SYS_fstat, lines->descriptor, &file);
    for (char *line; (line = gh_lines_next(lines));)
        if (gh_take_prefix(&line, "Uid:")) {
            real = gh_take_number(&line, 10);
            effective = gh_take_number(&line, 10);
        }
    gh_lines_close(lines);
    /* The kernel hands the files of such a process to root. */
    return file.st_uid == 0 && (real != 0 || effective != 0);
}

enum gh_inspect_error gh_process_explain(const struct gh_source *source, struct gh_lines *lines, long error) {
    if (error == -EACCES || error == -EPERM)
        return is_not_dumpable(source, lines) ? GH_INSPECT_NOT_DUMPABLE : GH_INSPECT_NO_PERMISSION;
    if (error == -ENOMEM)
        return GH_INSPECT_NO_MEMORY;
    if (error == -ESRCH)
        return GH_INSPECT_DEAD;
    if (error != -ENOENT || source->is_self ||
        gh_read_proc_file(source, "/proc/self/stat", lines->text, 8) < 0)
        return GH_INSPECT_NO_PROC;
    /* The process is there, so its kernel lacks the file that was asked for. */
    if (gh_read_proc_file(source, "stat", lines->text, 8) > 0)
        return GH_INSPECT_NO_PROC;
    /* A /proc mounted with hidepid hides other users' processes. Signal 0 is never sent. */
    return GH_SYSCALL(SYS_kill, source->pid, 0) == -EPERM ? GH_INSPECT_NO_PERMISSION : GH_INSPECT_DEAD;
}

static enum gh_inspect_error read_stat(struct gh_process *process, const struct gh_source *source,
                                       struct gh_lines *lines) {
    *process = (struct gh_process){0};
    long length = gh_read_proc_file(source, "stat", lines->text, sizeof lines->text);
    if (length < 0)
        return gh_process_explain(source, lines, length);
    /* The name before it may hold any character. */
    char *at = strrchr(lines->text, ')');
    if (!at)
        return GH_INSPECT_DEAD;
    at++;
    char state = *gh_take_word(&at);
    uint64_t fields[FIELD_STACK_START + 1];
    for (size_t i = FIELD_PARENT; i <= FIELD_STACK_START; i++) {
        char *word = gh_take_word(&at);
        fields[i] = gh_take_number(&word, 10);
    }
    *process = (struct gh_process){.state = state,
                                   .is_forked = (fields[FIELD_FLAGS] & FLAG_NO_EXEC_YET) != 0,
                                   .is_ending = (fields[FIELD_FLAGS] & FLAG_EXITING) != 0,
                                   .cpu_ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
                                   .parent_pid = (int)fields[FIELD_PARENT],
                                   .threads = (uint32_t)fields[FIELD_THREADS],
                                   .started_ticks = fields[FIELD_STARTED],
                                   .code_start = fields[FIELD_CODE_START],
                                   .stack_start = fields[FIELD_STACK_START]};
    if (fields[FIELD_FLAGS] & FLAG_KERNEL_THREAD)
        return GH_INSPECT_KERNEL_THREAD;
    return fields[FIELD_VIRTUAL_BYTES] == 0 ? GH_INSPECT_DEAD : GH_INSPECT_OK;
}

bool gh_process_is_ending(const struct gh_source *source, struct gh_lines *lines) {
    struct gh_process process;
    return read_stat(&process, source, lines) != GH_INSPECT_OK || process.is_ending;
}

/* After pthread_exit in main, the first thread stays as a zombie whose files show no memory. */
static enum gh_inspect_error read_other_thread(struct gh_process *process, struct gh_source *source,
                                               struct gh_lines *lines) {
    uint64_t started_ticks = process->started_ticks;
    enum gh_inspect_error error = GH_INSPECT_DEAD;
    struct gh_buffer ids = {0};
    gh_process_list_threads(source, lines, &ids);
    for (size_t i = 0; i < GH_BUFFER_COUNT(ids, uint64_t) && error != GH_INSPECT_OK; i++) {
        source->task = (int)((const uint64_t *)ids.data)[i];
        error = read_stat(process, source, lines);
    }
    gh_buffer_free(&ids);
    process->started_ticks = started_ticks;
    process->threads = gh_minus_or_zero(process->threads, 1);
    return error == GH_INSPECT_OK ? GH_INSPECT_OK : GH_INSPECT_DEAD;
}

enum gh_inspect_error gh_process_read(struct gh_process *process, struct gh_source *source,
                                      struct gh_lines *lines) {
    /* The kernel cuts a list of threads short at one that ends just then. */
    enum { MOST_LISTS = 4 };
    enum gh_inspect_error error = GH_INSPECT_DEAD;
    for (int lists = 0; lists < MOST_LISTS && error == GH_INSPECT_DEAD; lists++) {
        source->task = source->pid;
        error = read_stat(process, source, lines);
        if (error != GH_INSPECT_DEAD || process->threads <= 1)
            break;
        error = read_other_thread(process, source, lines);
    }
    return error;
}

bool gh_process_list_threads(const struct gh_source *source, struct gh_lines *lines, struct gh_buffer *ids) {
    ids->used_bytes = 0;
    int descriptor = source->open(source, "task");
    if (descriptor < 0)
        return false;
    long bytes;
    while ((bytes = GH_SYSCALL(SYS_getdents64, descriptor, lines->text, sizeof lines->text)) > 0) {
        for (char *entry = lines->text; entry < lines->text + bytes;) {
            char *name = entry + offsetof(struct dirent, d_name);
            uint64_t id = gh_take_number(&name, 10);
            uint64_t *added = id != 0 ? gh_buffer_extend(ids, sizeof id) : NULL;
            if (added)
                *added = id;
            unsigned short entry_bytes;
            memcpy(&entry_bytes, entry + offsetof(struct dirent, d_reclen), sizeof entry_bytes);
            entry += entry_bytes;
        }
    }
    GH_SYSCALL(SYS_close, descriptor);
    gh_buffer_sort(ids, sizeof(uint64_t));
    return bytes == 0;
}

static uint64_t clock_ms(int clock) {
    struct timespec now = {0};
    GH_SYSCALL(SYS_clock_gettime, clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void read_names(const struct gh_source *source, struct gh_snapshot *snapshot) {
    long length = gh_read_proc_file(source, "comm", snapshot->name, sizeof snapshot->name);
    if (length > 0 && snapshot->name[length - 1] == '\n')
        snapshot->name[length - 1] = '\0';

    char *command = snapshot->command;
    length = gh_read_proc_file(source, "cmdline", command, sizeof snapshot->command);
    while (length > 0 && command[length - 1] == '\0')
        length--;
    for (long i = 0; i < length; i++)
        if (command[i] == '\0')
            command[i] = ' ';
    if (length <= 0)
        memcpy(command, snapshot->name, sizeof snapshot->name);
}

/* On a loaded machine, a process that never sleeps still gets only a share of a CPU. */
static uint64_t queued_ms(const struct gh_source *source, struct gh_lines *lines) {
    char *at = lines->text;
    if (gh_read_proc_file(source, "schedstat", at, sizeof lines->text) <= 0)
        return 0;
    gh_take_number(&at, 10);
    return gh_take_number(&at, 10) / 1000000;
}

void gh_process_describe(const struct gh_process *process, const struct gh_source *source,
                         struct gh_lines *lines, struct gh_snapshot *snapshot) {
    snapshot->pid = source->pid;
    snapshot->parent_pid = process->parent_pid;
    snapshot->state = process->state;
    snapshot->unix_ms = clock_ms(CLOCK_REALTIME);
    snapshot->uptime_ms = gh_minus_or_zero(clock_ms(CLOCK_BOOTTIME), process->started_ticks * MS_PER_TICK);
    snapshot->is_forked = process->is_forked;
    snapshot->busy_ms = process->cpu_ticks * MS_PER_TICK + queued_ms(source, lines);
    read_names(source, snapshot);

    snapshot->rss.high_water_bytes = GH_UNMEASURED;
    gh_lines_open(lines, source, "status");
    for (char *line; (line = gh_lines_next(lines));)
        if (gh_take_prefix(&line, "VmHWM:")) {
            snapshot->rss.high_water_bytes = gh_take_kilobytes(&line);
            break;
        }
    gh_lines_close(lines);
}
