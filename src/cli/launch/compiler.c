#include "cli/launch/compiler.h"

#include "cli/common/files.h"
#include "cli/common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#define MACHINE_MACRO "__x86_64__"
#else
#define MACHINE_MACRO "__aarch64__"
#endif

enum { OLDEST_GCC = 8, OLDEST_CLANG = 14, FAILED = -1 };

/* Runs a command with its output in `output`, and its errors dropped. Gives 0, FAILED, or why it did not
 * start. */
static int run_quietly(const char *const *words, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    int error = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    int status = 0;
    if (error != 0)
        return error;
    /* waitpid fails, once the child has ended, if our parent left SIGCHLD ignored. */
    (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status == 0 ? 0 : FAILED;
}

/* The command's output, to free, or NULL with the result of run_quietly in `error`. */
static char *output_of(const char *const *words, int *error) {
    int output = memfd_create("compiler-output", MFD_CLOEXEC);
    *error = output < 0 ? errno : run_quietly(words, output);
    char *text = *error == 0 ? gh_read_file(NULL, "/proc/self/fd/%d", output) : NULL;
    if (output >= 0)
        close(output);
    return text;
}

/* 0 if `text` is NULL or lacks the label. */
static long number_after(const char *text, const char *label) {
    const char *found = text != NULL ? strstr(text, label) : NULL;
    return found != NULL ? strtol(found + strlen(label), NULL, 10) : 0;
}

int gh_compiler_not_started(const char *command, int error) {
    gh_say(
        "cannot run the compiler '%s': %s; name an installed gcc or clang, as in `glassheap cc gcc -c a.c`",
        command, strerror(error));
    return error == ENOENT ? GH_EXIT_NOT_FOUND : GH_EXIT_NOT_EXECUTABLE;
}

int gh_compiler_identify(struct gh_compiler *compiler) {
    const char *name = compiler->words[0];
    int error = 0;
    char *macros = output_of((const char *[]){name, "-E", "-dM", "-x", "c", "/dev/null", NULL}, &error);
    long clang_version = number_after(macros, "#define __clang_major__ ");
    bool is_for_this_machine = number_after(macros, "#define " MACHINE_MACRO " ") != 0;
    compiler->is_clang = clang_version != 0;
    compiler->major_version = compiler->is_clang ? clang_version : number_after(macros, "#define __GNUC__ ");
    free(macros);

    if (error > 0)
        return gh_compiler_not_started(name, error);
    if (compiler->major_version < (compiler->is_clang ? OLDEST_CLANG : OLDEST_GCC))
        return gh_fail("'%s' cannot instrument loads and stores; use gcc %d or later, or clang %d or later",
                       name, OLDEST_GCC, OLDEST_CLANG);
    if (!is_for_this_machine)
        return gh_fail(
            "'%s' compiles for another kind of machine; use a glassheap that was built for that one", name);
    return GH_EXIT_OK;
}

bool gh_compiler_has_lld(const struct gh_compiler *compiler) {
    int error = 0;
    char *version =
        output_of((const char *[]){compiler->words[0], "-fuse-ld=lld", "-Wl,--version", NULL}, &error);
    bool has_lld = number_after(version, "LLD ") >= compiler->major_version;
    free(version);
    return has_lld;
}

bool gh_compiler_takes_prelude(const struct gh_compiler *compiler, const char *language,
                               const char *prelude) {
    int error = 0;
    free(output_of((const char *[]){compiler->words[0], "-fsanitize=kernel-address", GH_GCC_ALIGNS_BRANCHES,
                                    "-include", prelude, "-c", "-x", language, "/dev/null", "-o", "/dev/null",
                                    NULL},
                   &error));
    return error == 0;
}

char *gh_compile_hooks(const struct gh_compiler *compiler, const char *source, const char *lto_flag,
                       bool counts_misses) {
    const char *mode = counts_misses ? "-DGH_COUNTS_MISSES" : "-UGH_COUNTS_MISSES";
    const char *words[] = {compiler->words[0],
                           "-x",
                           "c",
                           "-O2",
                           "-fPIC",
                           lto_flag,
                           "-DGH_INLINE_HOOKS",
                           mode,
                           "-c",
                           source,
                           "-o",
                           "-",
                           NULL};
    /* The linker inherits it, so there is no file to remove afterwards. */
    int bitcode = memfd_create("hooks", 0);
    if (bitcode >= 0 && run_quietly(words, bitcode) == 0)
        return xasprintf("/proc/self/fd/%d", bitcode);
    if (bitcode >= 0)
        close(bitcode);
    return NULL;
}
