/* Allocates on command. Each line of input is a command, answered with a number when it is done:
 *
 *   grow      16 MiB more in grow_cache, through the inlined new_entry
 *   fragment  8 MiB in keep_sessions, of which one block in 16 stays
 *   churn     64 MiB in churn_buffers, all freed
 *   fork      a child that sleeps; the answer is its PID
 *
 * An argument becomes the name of the process. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { ENTRY_BYTES = 4096, SESSION_BYTES = 256, SESSIONS = 32768, BUFFER_BYTES = 65536 };

static void *volatile kept;

static inline __attribute__((always_inline)) void *new_entry(void) {
    static const char secret[] = "contents of a block";
    char *entry = memset(malloc(ENTRY_BYTES), 1, ENTRY_BYTES);
    return memcpy(entry, secret, sizeof secret);
}

static __attribute__((noinline)) void grow_cache(void) {
    for (int i = 0; i < 4096; i++)
        kept = new_entry();
}

static __attribute__((noinline)) void keep_sessions(void) {
    static void *sessions[SESSIONS];
    for (int i = 0; i < SESSIONS; i++)
        sessions[i] = memset(malloc(SESSION_BYTES), 1, SESSION_BYTES);
    for (int i = 0; i < SESSIONS; i++)
        if (i % 16 != 0)
            free(sessions[i]);
}

static __attribute__((noinline)) void churn_buffers(void) {
    for (int i = 0; i < 1024; i++) {
        kept = malloc(BUFFER_BYTES);
        free(kept);
    }
}

static pid_t start_child(void) {
    pid_t child = fork();
    if (child != 0)
        return child;
    /* Until the test is gone, however it ends. */
    while (poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, -1) <= 0)
        continue;
    _exit(0);
}

int main(int count, char **arguments) {
    if (count > 1)
        prctl(PR_SET_NAME, arguments[1]);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        if (strcmp(line, "grow\n") == 0)
            grow_cache();
        else if (strcmp(line, "fragment\n") == 0)
            keep_sessions();
        else if (strcmp(line, "churn\n") == 0)
            churn_buffers();
        printf("%d\n", strcmp(line, "fork\n") == 0 ? start_child() : 0);
        (void)fflush(stdout);
    }
    return 0;
}
