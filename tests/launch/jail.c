/* jail CALLS PROGRAM [ARGUMENT]...: runs the program under a filter that kills it for any system call but
 * those whose numbers CALLS lists, with commas between them. JAIL_BY in the environment has the filter
 * installed through syscall, with the call that it names, as libseccomp does. JAIL_EXEC names a function
 * that is to start the program with a copy of the environment from before the filter. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_STEPS = 256, MOST_VARIABLES = 4096, FAILED = 99 };

static long install(const struct sock_fprog *filter) {
    const char *call = getenv("JAIL_BY");
    if (call == NULL)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
    return strcmp(call, "seccomp") == 0 ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter)
                                        : syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
}

static void start(const char *function, char **arguments, char **copy) {
    if (function == NULL)
        syscall(SYS_execve, arguments[0], arguments, environ);
    else if (strcmp(function, "execve") == 0)
        execve(arguments[0], arguments, copy);
    else if (strcmp(function, "execvpe") == 0)
        execvpe(arguments[0], arguments, copy);
    else if (strcmp(function, "fexecve") == 0)
        fexecve(open(arguments[0], O_RDONLY | O_CLOEXEC), arguments, copy);
    else if (strcmp(function, "execl") == 0)
        execl(arguments[0], arguments[0], arguments[1], NULL);
    else if ((environ = copy) != NULL)
        (strcmp(function, "execv") == 0 ? execv : execvp)(arguments[0], arguments);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return FAILED;
    static char *copy[MOST_VARIABLES + 1];
    for (size_t i = 0; environ[i] != NULL && i < MOST_VARIABLES; i++)
        copy[i] = strdup(environ[i]);
    const char *function = getenv("JAIL_EXEC");
    if (function != NULL && strcmp(function, "execl") == 0)
        environ = copy;
    struct sock_filter steps[MOST_STEPS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (char *at = argv[1]; *at != '\0' && count + 3 <= MOST_STEPS; at += *at == ',') {
        unsigned number = (unsigned)strtoul(at, &at, 10);
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install(&(struct sock_fprog){count, steps}) == 0)
        start(function, argv + 2, copy);
    perror("jail");
    return FAILED;
}
