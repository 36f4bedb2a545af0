/* Processes as operands, and the tree that they form. */
#ifndef GH_CLI_COMMON_PROCESS_H
#define GH_CLI_COMMON_PROCESS_H

#include "base/compiler.h"

#include <sys/types.h>

/* Gives NULL, or a static phrase that says what is wrong. The process need not exist. */
const char *gh_parse_pid(const char *text, pid_t *pid);

/* A PID operand. Says what is wrong and gives false unless the process exists. A thread's id stands for its
 * process. */
bool gh_pid_operand(const char *text, pid_t *pid);

/* A PID|FILE operand: one of the two is set. A number is a process, unless only a file has that name. */
struct gh_subject {
    pid_t pid;
    const char *path;
};
bool gh_subject_operand(const char *text, struct gh_subject *subject);

/* From /proc/PID/stat. A pid and a start time together name one process. */
struct gh_process_status {
    pid_t parent;
    char state; /* as ps shows it; Z also when only the main thread has ended */
    uint64_t threads;
    uint64_t start_ticks;
    /* Its end sends its parent no signal. That marks a helper of a library's, which often shares the parent's
     * memory, such as the one that has a program's fields named. */
    bool is_hidden;
    bool is_forked;  /* and has not called exec since */
    bool has_memory; /* false from early in the end of the main thread, before that is unmapped */
    int wait_status; /* from then on */
    int core;        /* where it ran last, or waits to run */
    char name[32];
};
bool gh_process_status(pid_t pid, struct gh_process_status *status);
/* Whether all its threads have ended, and not only the main one. */
bool gh_is_zombie(const struct gh_process_status *status);
/* Whether the signal stands for a fault of the program's own, and not for a wish that it end. */
bool gh_is_crash(int signal);

/* Starts zeroed; free `items` at the end. */
struct gh_pid_list {
    pid_t *items;
    size_t count, capacity;
};

/* Adds the present descendants of `root`, each after its parent. `root` itself is not added, nor is a
 * hidden process or what descends from it. */
void gh_list_descendants(pid_t root, struct gh_pid_list *list);

/* Whether /proc shows the processes of our own PID namespace. If not, says so. */
bool gh_check_proc(void);

/* The CPU time of the calling thread. */
uint64_t gh_thread_time_us(void);

#endif
