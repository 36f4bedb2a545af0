#include "entry/next_definition.h"

#include "entry/loaded_files.h"

#include <errno.h>

static const char names[GH_NEXT_COUNT][16] = {"sigaction", "signal",      "__sysv_signal", "sigset",  "prctl",
                                              "syscall",   "execve",      "execvpe",       "fexecve", "execv",
                                              "execvp",    "posix_spawn", "posix_spawnp"};

static uintptr_t next[GH_NEXT_COUNT];
static bool is_searched, is_preload[GH_NEXT_COUNT];

static bool search_file(const struct gh_loaded_file *file, void *is_past_us) {
    /* A libc that was loaded before us is where these calls end anyway. */
    bool is_libc = file->path[0] && gh_file_is_libc(file);
    for (size_t i = 0; i < GH_NEXT_COUNT && (*(bool *)is_past_us || is_libc); i++)
        if (GH_LOAD(next[i]) == 0) {
            GH_STORE(is_preload[i], !is_libc);
            GH_STORE(next[i], gh_file_function(file, names[i]));
        }
    *(bool *)is_past_us |= gh_file_holds(file, (uintptr_t)next);
    return !is_libc;
}

__attribute__((constructor(101))) static void search(void) {
    bool is_past_us = false;
    if (!GH_ACQUIRE(is_searched))
        gh_each_loaded_file(search_file, &is_past_us);
    GH_PUBLISH(is_searched, true);
}

uintptr_t gh_next_definition(enum gh_next which) {
    if (gh_is_relocated())
        search();
    return GH_LOAD(next[which]);
}

bool gh_next_is_a_preload(enum gh_next which) {
    return gh_next_definition(which) && GH_LOAD(is_preload[which]);
}

bool gh_is_relocated(void) {
    static const void *const volatile once_relocated = (const void *)&once_relocated;
    return once_relocated == (const void *)&once_relocated;
}

long gh_as_libc_gives(long result) {
    if (result >= 0 || result < -4095)
        return result;
    if (gh_is_relocated())
        errno = (int)-result;
    return -1;
}
