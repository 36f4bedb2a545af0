/* For the functions of libc that the library stands in front of: the definition that the program would have
 * got without us. All are looked up at once, at the latest by a constructor, so that no later call takes the
 * loader's lock. */
#ifndef GH_ENTRY_NEXT_DEFINITION_H
#define GH_ENTRY_NEXT_DEFINITION_H

#include "base/compiler.h"

enum gh_next {
    GH_NEXT_SIGACTION,
    GH_NEXT_SIGNAL,
    GH_NEXT_SYSV_SIGNAL,
    GH_NEXT_SIGSET,
    GH_NEXT_PRCTL,
    GH_NEXT_SYSCALL,
    GH_NEXT_EXECVE,
    GH_NEXT_EXECVPE,
    GH_NEXT_FEXECVE,
    GH_NEXT_EXECV,
    GH_NEXT_EXECVP,
    GH_NEXT_POSIX_SPAWN,
    GH_NEXT_POSIX_SPAWNP,
    GH_NEXT_COUNT
};

/* 0 in a static program, and before we are relocated. */
uintptr_t gh_next_definition(enum gh_next which);
bool gh_next_is_a_preload(enum gh_next which);

/* The resolver of another library's indirect function may call us before that. Nothing outside the library
 * can be reached then, not even errno. */
bool gh_is_relocated(void);
/* A system call's result, with an error as -1 and errno. */
long gh_as_libc_gives(long result);

#endif
