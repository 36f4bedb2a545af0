/* A preload over glibc's malloc that unwinds every nth call (COMPARE_EVERY) both our way and with backtrace.
 * At exit it prints how many stacks it compared, their frames, and how many differed. */
#include "profile/unwind.h"

#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t bytes); // NOLINT(bugprone-reserved-identifier): glibc's name for its own

static unsigned long every, calls, stacks, total_frames, different;
static int report = -1;
static _Thread_local bool is_comparing __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void start(void) {
    void *frame = NULL;
    backtrace(&frame, 1);
    report = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 100);
    const char *text = getenv("COMPARE_EVERY");
    every = text ? strtoul(text, NULL, 10) : 1;
}

__attribute__((destructor)) static void finish(void) {
    dprintf(report, "compared %lu stacks of %lu frames: %lu differ\n", stacks, total_frames, different);
}

/* Where backtrace stops for lack of tables, ours may go on by frame pointer. */
static bool agree(const uint64_t *ours, size_t our_depth, void *const *theirs, size_t their_depth) {
    for (size_t i = 0; i < their_depth; i++)
        if (i >= our_depth || gh_frame_address(ours[i]) - (uintptr_t)theirs[i] > 1)
            return false;
    return our_depth == their_depth || getenv("COMPARE_MAY_GO_FURTHER");
}

void *malloc(size_t bytes) {
    if (every == 0 || is_comparing || GH_ADD(calls, 1) % every != 0)
        return __libc_malloc(bytes);
    is_comparing = true;
    void *theirs[GH_MAX_FRAMES + 1];
    uint64_t ours[GH_MAX_FRAMES];
    int their_depth = backtrace(theirs, GH_MAX_FRAMES + 1) - 1;
    struct gh_registers registers = gh_capture_registers();
    size_t our_depth = gh_unwind_frames(&registers, (uintptr_t)__builtin_return_address(0), ours);
    GH_ADD(stacks, 1);
    GH_ADD(total_frames, our_depth);
    if (!agree(ours, our_depth, theirs + 1, (size_t)their_depth) && GH_ADD(different, 1) == 1) {
        dprintf(report, "we found %zu frames, and backtrace these:\n", our_depth);
        backtrace_symbols_fd(theirs + 1, their_depth, report);
    }
    is_comparing = false;
    return __libc_malloc(bytes);
}
