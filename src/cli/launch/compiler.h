/* What a compiler is, found by asking it. */
#ifndef GH_CLI_LAUNCH_COMPILER_H
#define GH_CLI_LAUNCH_COMPILER_H

#include "base/compiler.h"
#include "cli/common/memory.h"
struct gh_compiler {
    char **words; /* the command, after any launcher such as ccache */
    bool is_clang;
    long major_version;
};

/* Says what is wrong and gives an exit status other than 0 if `compiler->words[0]` cannot instrument code. */
int gh_compiler_identify(struct gh_compiler *compiler);
/* Whether this clang finds an lld that reads its bitcode. */
bool gh_compiler_has_lld(const struct gh_compiler *compiler);
/* Intel's processors from Skylake to Comet Lake decode a branch anew each time if it meets a 32-byte
 * boundary, and each check has a branch. */
#define GH_GCC_ALIGNS_BRANCHES "-Wa,-mbranches-within-32B-boundaries"
/* Whether this gcc and its assembler accept that flag, and the header `prelude` in "c" or "c++". */
bool gh_compiler_takes_prelude(const struct gh_compiler *compiler, const char *language, const char *prelude);
/* Compiles the hooks to bitcode. Gives a path, to free, that lasts through exec; NULL on failure. */
char *gh_compile_hooks(const struct gh_compiler *compiler, const char *source, const char *lto_flag,
                       bool counts_misses);

/* Says why `command` could not be started, and gives the exit status for that. */
int gh_compiler_not_started(const char *command, int error);

#endif
