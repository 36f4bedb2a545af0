/* A preload over glibc's malloc that writes the stack of every nth call (STACKS_EVERY) to STACKS_FILE: a
 * depth, then that many frames, all as 64-bit words. */
#include "profile/profile.h"
#include "profile/unwind.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t bytes); // NOLINT(bugprone-reserved-identifier): glibc's name for its own

static unsigned long every, calls;
static int file;

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("STACKS_FILE");
    const char *text = getenv("STACKS_EVERY");
    file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (file < 0 || !text)
        abort();
    every = strtoul(text, NULL, 10);
}

void *malloc(size_t bytes) {
    if (every != 0 && GH_ADD(calls, 1) % every == 0) {
        uint64_t words[1 + GH_MAX_FRAMES];
        struct gh_registers registers = gh_capture_registers();
        words[0] = gh_unwind_frames(&registers, (uintptr_t)__builtin_return_address(0), words + 1);
        if (write(file, words, (1 + words[0]) * sizeof *words) < 0)
            abort();
    }
    return __libc_malloc(bytes);
}
