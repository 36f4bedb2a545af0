/* Usage: heap_failing_calls once|onwards
 *
 * Runs one workload on the checked library again and again, each time in a child in which the next system
 * call fails: that one alone, or all from there on. Every call must work or give NULL, and the heap must stay
 * valid. */
#include "base/sys.h"
#include "heap/heap.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NO_CALL_FAILED = 3, BLOCKS = 700 };

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

static long calls, failing_call;
static bool onwards;

_Noreturn static void fail(const char *what) {
    dprintf(STDERR_FILENO, "with system call %ld failing: %s\n", failing_call, what);
    _exit(1);
}

static int decide(long number) {
    if (number == SYS_write)
        return 0;
    calls++;
    return calls == failing_call || (onwards && calls > failing_call) ? ENOMEM : 0;
}

static bool is_filled(const char *block, size_t bytes, char mark) {
    return block[0] == mark && block[bytes / 2] == mark && block[bytes - 1] == mark;
}

static char *filled(size_t bytes) {
    errno = 0;
    char *block = calloc(1, bytes);
    CHECK(block ? errno == 0 && is_filled(block, bytes, 0) : errno == ENOMEM);
    if (block)
        block[0] = block[bytes / 2] = block[bytes - 1] = 'x';
    return block;
}

static void free_filled(char *block, size_t bytes) {
    CHECK(!block || is_filled(block, bytes, 'x'));
    errno = EDOM;
    free(block);
    CHECK(errno == EDOM);
}

static void resize_and_free(size_t bytes, size_t new_bytes) {
    char *block = filled(bytes);
    char *resized = block ? realloc(block, new_bytes) : NULL;
    if (!resized) {
        free_filled(block, bytes);
        return;
    }
    CHECK(resized[0] == 'x' && malloc_usable_size(resized) == new_bytes);
    resized[new_bytes - 1] = 'y';
    free(resized);
}

static void *workload(void *unused) {
    static char *blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = filled(i % 100 ? 1000 : 3 * GH_MIB);
    for (size_t i = 0; i < BLOCKS; i++)
        if (i % 150 != 1)
            free_filled(blocks[i], i % 100 ? 1000 : 3 * GH_MIB);
    malloc_trim(0);
    for (size_t i = 1; i < BLOCKS; i += 150)
        free_filled(blocks[i], 1000);
    resize_and_free(20000, 200000);
    resize_and_free(200000, 900000);
    resize_and_free(5 * GH_MIB, 70 * GH_MIB);
    resize_and_free(20 * GH_MIB, 5 * GH_MIB);
    resize_and_free(5 * GH_MIB, 100);
    malloc_trim(0);
    free_filled(filled(5 * GH_MIB), 5 * GH_MIB);
    free(memalign(GH_MIB, 10));
    return unused;
}

_Noreturn static void run_child(void) {
    gh_sys_fault_hook = decide;
    workload(NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, workload, NULL) == 0)
        pthread_join(thread, NULL);
    gh_sys_fault_hook = NULL;

    const char *problem = gh_heap_validate();
    if (problem)
        fail(problem);
    char *block = filled(6 * GH_MIB);
    CHECK(block);
    free(block);
    _exit(calls < failing_call ? NO_CALL_FAILED : 0);
}

int main(int argc, char **argv) {
    onwards = argc > 1 && strcmp(argv[1], "onwards") == 0;
    for (failing_call = 1;; failing_call++) {
        pid_t child = fork();
        if (child == 0)
            run_child();
        int status = -1;
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
        if (WEXITSTATUS(status) == NO_CALL_FAILED)
            break;
        CHECK(WEXITSTATUS(status) == 0);
    }
    dprintf(STDOUT_FILENO, "%ld\n", failing_call - 1);
    return 0;
}
