/* Stands in front of exec and posix_spawn, and takes the library out of LD_PRELOAD for a 32-bit program,
 * whose loader would print a warning.
 *
 * It looks at a program only on a machine that has such a loader. It may run in a child of vfork, so it
 * changes nothing but its own stack. */
#include "base/libc.h"
#include "base/options.h"
#include "base/program_kind.h"
#include "base/sys.h"
#include "entry/file_locks.h"
#include "entry/next_definition.h"
#include "entry/preload_list.h"
#include "entry/sandbox.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#ifdef __GLIBC__

#define WRAPPER GH_EXPORT __attribute__((weak))

static const char preload_name[] = "LD_PRELOAD=";

static bool looks_at_programs;

__attribute__((constructor(102))) static void prepare(void) {
    const char *list = gh_environment("LD_PRELOAD");
    GH_STORE(looks_at_programs,
             list && strstr(list, "libglassheap") && !gh_sandbox_has_filter() && gh_has_32_bit_loader());
}

/* ---- One call ---- */

struct call {
    enum gh_next function; /* one that takes an environment */
    const char *path;
    int file; /* of fexecve */
    char *const *arguments;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int make(const struct call *call, char *const environment[]) {
    uintptr_t function = gh_next_definition(call->function);
    bool spawns = call->function == GH_NEXT_POSIX_SPAWN || call->function == GH_NEXT_POSIX_SPAWNP;
    if (!function && call->function == GH_NEXT_EXECVE)
        return (int)gh_as_libc_gives(GH_SYSCALL(SYS_execve, call->path, call->arguments, environment));
    if (!function)
        return spawns ? ENOSYS : (int)gh_as_libc_gives(-ENOSYS);
    if (spawns)
        return ((__typeof__(posix_spawn) *)function)(call->child, call->path, call->actions, call->attributes,
                                                     call->arguments, environment);
    if (call->function == GH_NEXT_FEXECVE)
        return ((__typeof__(fexecve) *)function)(call->file, call->arguments, environment);
    return ((__typeof__(execve) *)function)(call->path, call->arguments, environment);
}

/* Some callers try each folder of PATH themselves, so a miss must be cheap. */
static enum gh_program_kind kind_at(const char *path) {
    if (!gh_is_executable(path))
        return GH_PROGRAM_MISSING;
    return gh_may_hold_fcntl_lock() ? GH_PROGRAM_OTHER : gh_program_kind(path);
}

static enum gh_program_kind kind_in_folder(const char *folder, size_t length, const char *name) {
    size_t name_bytes = strlen(name) + 1;
    if (length + 1 + name_bytes > PATH_MAX)
        return GH_PROGRAM_MISSING;
    char *path = memcpy(__builtin_alloca(length + 1 + name_bytes), folder, length);
    path[length] = '/';
    memcpy(path + length + 1, name, name_bytes);
    return kind_at(length != 0 ? path : name);
}

static enum gh_program_kind kind_of(const struct call *call) {
    if (call->function == GH_NEXT_FEXECVE)
        return gh_may_hold_fcntl_lock() ? GH_PROGRAM_OTHER : gh_program_kind_of_file(call->file);
    bool searches = call->function == GH_NEXT_EXECVPE || call->function == GH_NEXT_POSIX_SPAWNP;
    if (!searches || strchr(call->path, '/'))
        return kind_at(call->path);
    const char *folders = gh_environment("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        size_t length = strcspn(at, ":");
        enum gh_program_kind kind = kind_in_folder(at, length, call->path);
        at += length;
        if (kind != GH_PROGRAM_MISSING || *at == '\0')
            return kind;
    }
}

static bool must_spare(const struct call *call, char *const environment[]) {
    if (!GH_LOAD(looks_at_programs) || gh_sandbox_has_filter())
        return false;
    for (; environment && *environment; environment++)
        if (gh_match_start(*environment, preload_name) && strstr(*environment, "libglassheap"))
            return kind_of(call) == GH_PROGRAM_32_BIT;
    return false;
}

static int make_without_us(const struct call *call, char *const environment[]) {
    size_t count = 0, kept = 0;
    while (environment[count])
        count++;
    char **copy = (char **)__builtin_alloca((count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        char *variable = environment[i];
        if (gh_match_start(variable, preload_name)) {
            size_t bytes = strlen(variable) + 1;
            variable = memcpy(__builtin_alloca(bytes), variable, bytes);
            char *list = variable + strlen(preload_name);
            if (gh_remove_from_preloads(list) && !*list)
                continue;
        }
        copy[kept++] = variable;
    }
    copy[kept] = NULL;
    return make(call, copy);
}

static int pass_on(struct call call, char *const environment[]) {
    return must_spare(&call, environment) ? make_without_us(&call, environment) : make(&call, environment);
}

/* With the process's own environment. `which` is the function that takes none, which a preload may wrap. */
static int pass_on_own(enum gh_next which, struct call call) {
    __typeof__(execv) *function = (__typeof__(execv) *)gh_next_definition(which);
    char **environment = gh_libc_environment();
    if (must_spare(&call, environment))
        return make_without_us(&call, environment);
    return function ? function(call.path, call.arguments) : make(&call, environment);
}

/* ---- With an array of arguments ---- */

WRAPPER int execve(const char *path, char *const arguments[], char *const environment[]) {
    return pass_on((struct call){GH_NEXT_EXECVE, path, .arguments = arguments}, environment);
}

WRAPPER int execvpe(const char *name, char *const arguments[], char *const environment[]) {
    return pass_on((struct call){GH_NEXT_EXECVPE, name, .arguments = arguments}, environment);
}

WRAPPER int fexecve(int file, char *const arguments[], char *const environment[]) {
    return pass_on((struct call){GH_NEXT_FEXECVE, .file = file, .arguments = arguments}, environment);
}

WRAPPER int execv(const char *path, char *const arguments[]) {
    return pass_on_own(GH_NEXT_EXECV, (struct call){GH_NEXT_EXECVE, path, .arguments = arguments});
}

WRAPPER int execvp(const char *name, char *const arguments[]) {
    return pass_on_own(GH_NEXT_EXECVP, (struct call){GH_NEXT_EXECVPE, name, .arguments = arguments});
}

/* ---- With a list of them ---- */

/* `which` is the function that takes them as an array. */
static int pass_on_list(enum gh_next which, const char *path, const char *first, va_list *rest) {
    va_list counted;
    va_copy(counted, *rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = (char **)__builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(*rest, char *);
    struct call call = {which == GH_NEXT_EXECVP ? GH_NEXT_EXECVPE : GH_NEXT_EXECVE, path,
                        .arguments = arguments};
    return which == GH_NEXT_EXECVE ? pass_on(call, va_arg(*rest, char *const *)) : pass_on_own(which, call);
}

#define DEFINE_WITH_LIST(name, which)                            \
    WRAPPER int name(const char *path, const char *first, ...) { \
        va_list rest;                                            \
        va_start(rest, first);                                   \
        int result = pass_on_list(which, path, first, &rest);    \
        va_end(rest);                                            \
        return result;                                           \
    }
DEFINE_WITH_LIST(execl, GH_NEXT_EXECV)
DEFINE_WITH_LIST(execlp, GH_NEXT_EXECVP)
DEFINE_WITH_LIST(execle, GH_NEXT_EXECVE)

/* ---- posix_spawn ---- */

/* Only calls of today's version come here; an older one gives a file without `#!` to the shell. It is no
 * default version, so no linker but gold makes a program need it of us. */
#define DEFINE_SPAWN(name, which)                                                                            \
    GH_EXPORT __typeof__(name) gh_##name;                                                                    \
    int gh_##name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,                 \
                  const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) { \
        return pass_on((struct call){which, path, -1, arguments, child, actions, attributes}, environment);  \
    }                                                                                                        \
    __asm__(".symver gh_" #name ", " #name "@" GH_SPAWN_VERSION);
DEFINE_SPAWN(posix_spawn, GH_NEXT_POSIX_SPAWN)
DEFINE_SPAWN(posix_spawnp, GH_NEXT_POSIX_SPAWNP)

#endif
