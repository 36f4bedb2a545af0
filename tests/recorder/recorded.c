/* A program to record, which does as its arguments say, one step after another:
 *
 *   recorded hold 32 mark full drop say ready wait exit 3 */
#include "glassheap.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1024, NOBODY = 65534, FAILED = 99 };

static void **held;
static char **next_argument;

static void require(int succeeded, const char *what) {
    if (!succeeded) {
        perror(what);
        _exit(FAILED);
    }
}

static const char *take_text(void) {
    require(*next_argument != NULL, "a step lacks its argument");
    return *next_argument++;
}

static int take_number(void) {
    return (int)strtol(take_text(), NULL, 10);
}

/* Keeps that many more MiB. */
__attribute__((noinline)) static void hold_blocks(void) {
    for (int left = take_number() * 1024; left > 0; left--) {
        void **block = malloc(BLOCK_BYTES);
        require(block != NULL, "malloc");
        memset((void *)block, 1, BLOCK_BYTES);
        *block = (void *)held;
        held = block;
    }
}

static void drop_blocks(void) {
    while (held != NULL) {
        void **block = held;
        held = (void **)*block;
        free((void *)block);
    }
}

/* Keeps that many more MiB, at another site. */
__attribute__((noinline)) static void spill_blocks(void) {
    static void *volatile spilled;
    for (int left = take_number() * 512; left > 0; left--)
        spilled = memset(malloc((size_t)2 * BLOCK_BYTES), 1, (size_t)2 * BLOCK_BYTES);
    require(spilled != NULL, "malloc");
}

/* One block of that many MiB, freed as soon as it is full. */
__attribute__((noinline)) static void spike(void) {
    size_t bytes = (size_t)take_number() << 20;
    void *volatile block = malloc(bytes);
    require(block != NULL, "malloc");
    free(memset(block, 1, bytes));
}

/* That many blocks of 5 MB stay live, and are replaced one after another for ever. */
static void churn_large_blocks(void) {
    static void *volatile blocks[1000];
    size_t count = (size_t)take_number();
    require(count > 0 && count <= sizeof blocks / sizeof *blocks, "churn");
    for (size_t i = 0;; i++) {
        size_t at = i < count ? i : (size_t)random() % count;
        free(blocks[at]);
        blocks[at] = malloc(5000000);
        if (i == count)
            dprintf(STDOUT_FILENO, "churning %d\n", getpid());
    }
}

/* That many MiB of shared memory, which stay. */
static void share_memory(void) {
    size_t bytes = (size_t)take_number() << 20;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "mmap");
    memset(start, 1, bytes);
}

static void *mapped_file;
static size_t mapped_bytes;

static void map_file(void) {
    int file = open(take_text(), O_RDONLY);
    require(file >= 0, "open");
    mapped_bytes = (size_t)lseek(file, 0, SEEK_END);
    mapped_file = mmap(NULL, mapped_bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
    require(mapped_file != MAP_FAILED && close(file) == 0, "mmap");
}

static void unmap_file(void) {
    require(munmap(mapped_file, mapped_bytes) == 0, "munmap");
}

static void open_socket(void) {
    require(socket(AF_UNIX, SOCK_STREAM, 0) >= 0, "socket");
}

static void *do_steps(void *unused);

/* Another thread does the remaining steps. */
static void end_main_thread(void) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, do_steps, NULL) == 0, "pthread_create");
    pthread_exit(NULL);
}

static void *change_size_for_ever(void *unused) {
    enum { BYTES = 4 << 20 };
    for (;;)
        munmap(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               BYTES);
    return unused;
}

static int linger(void *unused) {
    (void)unused;
    char byte = 0;
    dprintf(STDOUT_FILENO, "borrowing %d\n", getppid());
    return (int)read(STDIN_FILENO, &byte, 1);
}

/* As vfork: until there is input, a child runs in this process's memory, whose size keeps changing. */
static void lend_memory(void) {
    static _Alignas(16) char stack[1 << 16];
    pthread_t thread;
    require(pthread_create(&thread, NULL, change_size_for_ever, NULL) == 0, "pthread_create");
    require(clone(linger, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL) > 0, "clone");
}

/* What the kernel does to a cgroup's counter just before it kills. */
static void count_a_kill(void) {
    int events = open("events", O_WRONLY);
    require(events >= 0 && dprintf(events, "oom_kill 1\n") > 0, "events");
}

static void mark(void) {
    const char *label = take_text();
    if (glassheap_mark)
        glassheap_mark(label);
}

static void say(void) {
    dprintf(STDOUT_FILENO, "%s %d\n", take_text(), getpid());
}

/* For a line on standard input, or its end. */
static void wait_for_line(void) {
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) {
    }
}

static void sleep_ms(void) {
    usleep((useconds_t)take_number() * 1000);
}

static void end_by_exit(void) {
    exit(take_number());
}

static void end_at_once(void) {
    _exit(take_number());
}

static void raise_signal(void) {
    raise(take_number());
}

static void execute_rest(void) {
    execvp(next_argument[0], next_argument);
    require(0, "exec");
}

/* The child does the steps up to `end`, and the parent those after it. */
static void fork_child(void) {
    pid_t child = fork();
    require(child >= 0, "fork");
    while (child != 0 && strcmp(take_text(), "end") != 0) {
    }
}

static void end_child(void) {
    exit(0);
}

static void reap_children(void) {
    while (wait(NULL) > 0) {
    }
}

static void become_daemon(void) {
    require(daemon(0, 1) == 0, "daemon");
}

static void close_descriptors(void) {
    closefrom(0);
}

static void list_descriptors(void) {
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        if (fcntl(descriptor, F_GETFD) >= 0)
            dprintf(STDOUT_FILENO, "%d ", descriptor);
    }
    dprintf(STDOUT_FILENO, "\n");
}

static void close_output(void) {
    close(STDOUT_FILENO);
}

static void change_directory(void) {
    require(chdir(take_text()) == 0, "chdir");
}

static void change_user(void) {
    require(setgid(NOBODY) == 0 && setuid(NOBODY) == 0, "setuid");
}

static void refuse_dumps(void) {
    require(prctl(PR_SET_DUMPABLE, 0) == 0, "prctl");
}

static void unshare_users(void) {
    require(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "unshare");
}

static void unshare_network(void) {
    require(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0, "unshare");
}

static void unshare_pids(void) {
    require(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0, "unshare");
}

static void clear_environment(void) {
    clearenv();
}

static void leave_group(void) {
    require(setpgid(0, 0) == 0, "setpgid");
}

static void die_on_sockets(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof steps[0], steps};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
            "seccomp");
}

/* Prints the number of each signal that comes, until SIGRTMAX. */
static void report_signals(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    dprintf(STDOUT_FILENO, "listening %d\n", getpid());
    for (int signal = 0; signal != SIGRTMAX;) {
        signal = sigwaitinfo(&all, NULL);
        dprintf(STDOUT_FILENO, "%d\n", signal);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} steps[] = {
    {"hold", hold_blocks},
    {"drop", drop_blocks},
    {"spill", spill_blocks},
    {"spike", spike},
    {"churn", churn_large_blocks},
    {"share", share_memory},
    {"map", map_file},
    {"unmap", unmap_file},
    {"socket", open_socket},
    {"end-main-thread", end_main_thread},
    {"lend-memory", lend_memory},
    {"count-kill", count_a_kill},
    {"mark", mark},
    {"say", say},
    {"wait", wait_for_line},
    {"sleep", sleep_ms},
    {"exit", end_by_exit},
    {"_exit", end_at_once},
    {"raise", raise_signal},
    {"exec", execute_rest},
    {"fork", fork_child},
    {"end", end_child},
    {"reap", reap_children},
    {"daemon", become_daemon},
    {"close-all", close_descriptors},
    {"descriptors", list_descriptors},
    {"close-output", close_output},
    {"chdir", change_directory},
    {"change-user", change_user},
    {"undumpable", refuse_dumps},
    {"unshare-users", unshare_users},
    {"unshare-network", unshare_network},
    {"unshare-pids", unshare_pids},
    {"clearenv", clear_environment},
    {"leave-group", leave_group},
    {"sandbox", die_on_sockets},
    {"signals", report_signals},
};

static void *do_steps(void *unused) {
    while (*next_argument != NULL) {
        const char *name = take_text();
        size_t at = 0;
        while (strcmp(steps[at].name, name) != 0)
            require(++at < sizeof steps / sizeof steps[0], name);
        steps[at].run();
    }
    return unused;
}

int main(int argc, char **argv) {
    (void)argc;
    next_argument = argv + 1;
    do_steps(NULL);
    return 0;
}
