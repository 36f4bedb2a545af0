/* How a program that runs alone gets names into its report.
 *
 * The library cannot read DWARF, so it hands its counts to the glassheap command. The program must not
 * notice: a go-between that shares our memory, but has its own descriptors and sends no SIGCHLD, starts the
 * command and waits for it. */
#include "access/entry.h"
#include "base/options.h"
#include "base/sys.h"
#include "base/text.h"
#include "profile/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/wait.h>

enum { STACK_BYTES = 32 << 10, PATH_TEXT = 4096, TYPES_TEXT = 4096, NOT_STARTED = 127 };

struct errand {
    const char *flag;
    gh_input_writer *write_input;
    const void *content;
    int log_descriptor;
    char pid[16];
    char path[PATH_TEXT];
    char types[TYPES_TEXT];
    const char *library_path, *search_path;
    bool succeeded;
    _Alignas(16) char stacks[2][STACK_BYTES];
};

static void try_to_run(struct errand *errand, const char *folder, size_t length, const char *name) {
    const char *arguments[] = {"glassheap", "cc", errand->flag, errand->pid, NULL};
    const char *environment[] = {errand->types, NULL};
    gh_format(errand->path, sizeof errand->path, "%.*s/%s", (int)length, folder, name);
    if (length > 0 && folder[0] == '/')
        GH_SYSCALL(SYS_execve, errand->path, arguments, environment);
}

/* The command lies beside the library in a build tree, and in ../bin when installed. A static program
 * has only PATH to go by. */
static int run_command(void *argument) {
    struct errand *errand = argument;
    size_t length = gh_text_of(errand->library_path).length;
    while (length > 0 && errand->library_path[--length] != '/')
        continue;
    try_to_run(errand, errand->library_path, length, "../bin/glassheap");
    try_to_run(errand, errand->library_path, length, "glassheap");
    for (const char *folder = errand->search_path; folder && *folder;
         folder += length + (folder[length] != 0)) {
        for (length = 0; folder[length] && folder[length] != ':';)
            length++;
        try_to_run(errand, folder, length, "glassheap");
    }
    return NOT_STARTED;
}

/* Leaves the counts on descriptor 0, the log on 1 and 2, and nothing else open. */
static bool arrange_descriptors(const struct errand *errand) {
    long log = GH_SYSCALL(SYS_fcntl, errand->log_descriptor, F_DUPFD, 3);
    if (log < 0 || GH_SYSCALL(SYS_dup3, log, 1, 0) < 0 || GH_SYSCALL(SYS_dup3, log, 2, 0) < 0)
        return false;
    GH_SYSCALL(SYS_close, 0);
    GH_SYSCALL(SYS_close_range, 3, ~0U, 0);
    return GH_SYSCALL(SYS_memfd_create, "counts", 0) == 0 && errand->write_input(0, errand->content) &&
           GH_SYSCALL(SYS_lseek, 0, 0, SEEK_SET) == 0;
}

static int go_between(void *argument) {
    struct errand *errand = argument;
    /* The kernel's struct sigaction for SIG_DFL: if the program ignores SIGCHLD, there is no status to wait
     * for. */
    const uint64_t default_action[4] = {0};
    GH_SYSCALL(SYS_rt_sigaction, SIGCHLD, default_action, 0, sizeof(uint64_t));
    if (!arrange_descriptors(errand))
        return 0;
    int status = -1;
    int child = clone(run_command, errand->stacks[1] + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, errand);
    if (child > 0)
        GH_SYSCALL(SYS_wait4, child, &status, 0, 0);
    errand->succeeded = status == 0;
    return 0;
}

bool gh_hand_over(struct gh_printer *printer, const char *flag, gh_input_writer *write_input,
                  const void *content) {
    gh_flush(printer);
    struct errand *errand = getauxval(AT_SECURE) ? NULL : gh_map_books(sizeof *errand);
    if (!errand)
        return false;
    struct gh_loaded_module library;
    const char *types = gh_environment("GLASSHEAP_TYPES");
    int saved_errno = errno;
    errand->flag = flag;
    errand->write_input = write_input;
    errand->content = content;
    errand->log_descriptor = printer->descriptor;
    errand->library_path = gh_module_at((uintptr_t)go_between, &library) && library.path ? library.path : "";
    errand->search_path = gh_environment("PATH");
    gh_format(errand->pid, sizeof errand->pid, "%ld", GH_SYSCALL(SYS_getpid));
    gh_format(errand->types, sizeof errand->types, "GLASSHEAP_TYPES=%s", types ? types : "");

    /* No handler of the program's may run in the children, which share its memory. */
    uint64_t all_signals = UINT64_MAX, blocked = 0;
    if (GH_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &blocked, sizeof blocked) == 0) {
        int child = clone(go_between, errand->stacks[0] + STACK_BYTES, CLONE_VM | CLONE_VFORK, errand);
        if (child > 0)
            GH_SYSCALL(SYS_wait4, child, 0, __WCLONE, 0);
        GH_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked);
    }
    bool succeeded = errand->succeeded;
    gh_unmap_books(errand, sizeof *errand);
    errno = saved_errno;
    return succeeded;
}
