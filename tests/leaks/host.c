#include "leaks/host.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

static volatile sig_atomic_t child_signals;

static void count_child(int signal) {
    (void)signal;
    child_signals++;
}

char *map_pages(size_t bytes, int flags) {
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

void apart(void *(*work)(void *)) {
    join_thread(start_thread(work, NULL));
}

void be_scanned(size_t mebibytes) {
    if (mebibytes > 0)
        memset(map_pages(mebibytes * MIB, MAP_PRIVATE), 1, mebibytes * MIB);
    signal(SIGCHLD, count_child);
    sigset_t before = {0}, after = {0};
    pthread_sigmask(SIG_SETMASK, NULL, &before);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    char byte;
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
    pthread_sigmask(SIG_SETMASK, NULL, &after);
    CHECK(memcmp(&before, &after, sizeof before) == 0);
    CHECK(child_signals == 0 && waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}
