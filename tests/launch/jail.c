/* jail CALLS PROGRAM [ARGUMENT]...: runs the program under a filter that kills it for any system call but
 * those whose numbers CALLS lists, with commas between them; or, after a ~, for just those. JAIL_BY in the
 * environment has the filter installed through syscall, with the call that it names, as libseccomp does. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_STEPS = 256, FAILED = 99 };

static long install(const struct sock_fprog *filter) {
    const char *call = getenv("JAIL_BY");
    if (call == NULL)
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
    return strcmp(call, "seccomp") == 0 ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter)
                                        : syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return FAILED;
    struct sock_filter steps[MOST_STEPS] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    static const unsigned verdicts[] = {SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS};
    int lists_denied = argv[1][0] == '~';
    for (char *at = argv[1] + lists_denied; *at != '\0' && count + 3 <= MOST_STEPS; at += *at == ',') {
        unsigned number = (unsigned)strtoul(at, &at, 10);
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdicts[lists_denied]);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdicts[!lists_denied]);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install(&(struct sock_fprog){count, steps}) == 0)
        execv(argv[2], argv + 2);
    perror("jail");
    return FAILED;
}
