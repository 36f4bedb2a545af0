#include "cli/common/process.h"

#include "base/parse.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

const char *gh_parse_pid(const char *text, pid_t *pid) {
    int64_t number = 0;
    if (gh_parse_integer(text, strlen(text), &number) != NULL || number < 1 || number > INT32_MAX)
        return "not a process id, which is a whole number from 1 up";
    *pid = (pid_t)number;
    return NULL;
}

static pid_t process_of_thread(pid_t thread) {
    static const char label[] = "\nTgid:";
    char *status = gh_read_file(NULL, "/proc/%d/status", thread);
    const char *line = status != NULL ? strstr(status, label) : NULL;
    pid_t pid = line != NULL ? (pid_t)strtol(line + strlen(label), NULL, 10) : 0;
    free(status);
    return pid;
}

/* NSpid has our id in each namespace from that of /proc down to our own. */
bool gh_check_proc(void) {
    static const char label[] = "\nNSpid:\t";
    char *status = gh_read_file(NULL, "/proc/self/status");
    const char *ids = status != NULL ? strstr(status, label) : NULL;
    bool is_foreign = status == NULL && errno == ENOENT;
    if (ids != NULL)
        is_foreign = ids[strlen(label) + strspn(ids + strlen(label), "0123456789")] != '\n';
    free(status);
    if (is_foreign)
        gh_say("/proc is not of this PID namespace, so its ids name other processes; mount one that is, as "
               "unshare --mount-proc does");
    return !is_foreign;
}

bool gh_pid_operand(const char *text, pid_t *pid) {
    pid_t typed = 0;
    const char *problem = gh_parse_pid(text, &typed);
    if (problem != NULL) {
        gh_say("'%s' is %s; pgrep NAME finds one", text, problem);
        return false;
    }
    if (!gh_check_proc())
        return false;
    *pid = process_of_thread(typed);
    if (*pid == 0 && (errno == ENOENT || errno == ESRCH))
        gh_say("no such process: %d has ended or is in another PID namespace; pgrep NAME lists running ones",
               typed);
    else if (*pid == 0)
        gh_say("cannot read /proc/%d/status: %s", typed, strerror(errno));
    return *pid != 0;
}

bool gh_subject_operand(const char *text, struct gh_subject *subject) {
    *subject = (struct gh_subject){0};
    pid_t pid = 0;
    if (gh_parse_pid(text, &pid) == NULL && (process_of_thread(pid) != 0 || access(text, F_OK) != 0))
        return gh_pid_operand(text, &subject->pid);
    subject->path = text;
    return true;
}

/* Field `number` of a stat line, as proc(5) counts them. The name, field 2, may hold any character. */
static uint64_t stat_field(const char *name_end, int number) {
    const char *at = name_end;
    for (int field = 2; field < number && at != NULL; field++)
        at = strchr(at + 1, ' ');
    return at != NULL ? strtoull(at, NULL, 10) : 0;
}

bool gh_process_status(pid_t pid, struct gh_process_status *status) {
    enum {
        PARENT = 4,
        FLAGS = 9,
        THREADS = 20,
        START_TIME = 22,
        SIZE = 23,
        EXIT_SIGNAL = 38,
        CORE = 39,
        EXIT_CODE = 52
    };
    enum { NO_EXEC_YET = 0x40 };
    char *line = gh_read_file(NULL, "/proc/%d/stat", pid);
    const char *name = line != NULL ? strchr(line, '(') : NULL;
    const char *name_end = name != NULL ? strrchr(name, ')') : NULL;
    bool complete = name_end != NULL && name_end[1] == ' ';
    if (complete) {
        *status = (struct gh_process_status){.state = name_end[2],
                                             .parent = (pid_t)stat_field(name_end, PARENT),
                                             .threads = stat_field(name_end, THREADS),
                                             .start_ticks = stat_field(name_end, START_TIME),
                                             .is_forked = (stat_field(name_end, FLAGS) & NO_EXEC_YET) != 0,
                                             .has_memory = stat_field(name_end, SIZE) != 0,
                                             .core = (int)stat_field(name_end, CORE),
                                             .wait_status = (int)stat_field(name_end, EXIT_CODE),
                                             .is_hidden = stat_field(name_end, EXIT_SIGNAL) == 0};
        (void)snprintf(status->name, sizeof status->name, "%.*s", (int)(name_end - name - 1), name + 1);
    }
    free(line);
    return complete;
}

bool gh_is_zombie(const struct gh_process_status *status) {
    return status->state == 'Z' && status->threads <= 1;
}

bool gh_is_crash(int signal) {
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

struct kinship {
    pid_t parent, child;
};

/* /proc/PID/task/TID/children would be quicker, but kernels can be built without it. */
static struct kinship *list_kinships(size_t *count) {
    struct kinship *kinships = NULL;
    size_t capacity = 0;
    DIR *processes = opendir("/proc");
    if (processes == NULL)
        return NULL;
    for (struct dirent *entry = readdir(processes); entry != NULL; entry = readdir(processes)) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct gh_process_status status;
        if (pid > 0 && gh_process_status(pid, &status) && !status.is_hidden)
            *GH_APPEND(kinships, *count, capacity) = (struct kinship){status.parent, pid};
    }
    closedir(processes);
    return kinships;
}

void gh_list_descendants(pid_t root, struct gh_pid_list *list) {
    size_t count = 0;
    struct kinship *kinships = list_kinships(&count);
    size_t next = list->count;
    for (pid_t parent = root;; parent = list->items[next++]) {
        for (size_t i = 0; i < count; i++) {
            if (kinships[i].parent != parent || kinships[i].child == root)
                continue;
            *GH_APPEND(list->items, list->count, list->capacity) = kinships[i].child;
            kinships[i].parent = -1;
        }
        if (next == list->count)
            break;
    }
    free(kinships);
}

uint64_t gh_thread_time_us(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}
