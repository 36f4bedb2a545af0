/* Stands in front of exec, for a sandbox that passes on a copy of its environment: see sandbox.h. It may run
 * in a child of vfork, so it changes nothing but its own stack. */
#include "base/libc.h"
#include "base/sys.h"
#include "entry/next_definition.h"
#include "entry/sandbox.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The first argument is a path or a descriptor. */
typedef int exec_function(uintptr_t program, char *const arguments[], char *const environment[]);

/* NULL if the next program's loader will live. */
static const char *fatal_variable(char *const environment[]) {
    char *const *entry = gh_sandbox_kills_on_readlink() ? gh_varying_preload(environment) : NULL;
    return entry ? *entry : NULL;
}

static int pass_on(enum gh_next which, uintptr_t program, char *const arguments[],
                   char *const environment[]) {
    exec_function *function = (exec_function *)gh_next_definition(which);
    const char *variable = fatal_variable(environment);
    if (!function)
        return (int)gh_as_libc_gives(
            which == GH_NEXT_EXECVE ? GH_SYSCALL(SYS_execve, program, arguments, environment) : -ENOSYS);
    if (!variable)
        return function(program, arguments, environment);
    size_t count = 0, bytes = strlen(variable) + 1;
    while (environment[count])
        count++;
    char **copy = (char **)__builtin_alloca((count + 1) * sizeof *copy);
    char *plain = memcpy(__builtin_alloca(bytes), variable, bytes);
    gh_make_preload_plain(plain);
    for (size_t i = 0; i <= count; i++)
        copy[i] = environment[i] == variable ? plain : environment[i];
    return function(program, arguments, copy);
}

static int pass_on_own(enum gh_next which, enum gh_next with_environment, const char *program,
                       char *const arguments[]) {
    int (*function)(const char *, char *const[]) =
        (int (*)(const char *, char *const[]))gh_next_definition(which);
    if (function && !fatal_variable(gh_libc_environment()))
        return function(program, arguments);
    return pass_on(with_environment, (uintptr_t)program, arguments, gh_libc_environment());
}

GH_EXPORT __attribute__((weak)) int execve(const char *path, char *const arguments[],
                                           char *const environment[]) {
    return pass_on(GH_NEXT_EXECVE, (uintptr_t)path, arguments, environment);
}

GH_EXPORT __attribute__((weak)) int execvpe(const char *name, char *const arguments[],
                                            char *const environment[]) {
    return pass_on(GH_NEXT_EXECVPE, (uintptr_t)name, arguments, environment);
}

GH_EXPORT __attribute__((weak)) int fexecve(int file, char *const arguments[], char *const environment[]) {
    return pass_on(GH_NEXT_FEXECVE, (uintptr_t)file, arguments, environment);
}

GH_EXPORT __attribute__((weak)) int execv(const char *path, char *const arguments[]) {
    return pass_on_own(GH_NEXT_EXECV, GH_NEXT_EXECVE, path, arguments);
}

GH_EXPORT __attribute__((weak)) int execvp(const char *name, char *const arguments[]) {
    return pass_on_own(GH_NEXT_EXECVP, GH_NEXT_EXECVPE, name, arguments);
}
