/* musl's loader cannot load the build for glibc, and would end a program that inherits it in LD_PRELOAD. But
 * it passes over a file that defines these two names, which it takes for a second libc. */
#include "base/libc.h"

#ifdef __GLIBC__

/* It takes the place of libc's variable, as a program's own copy does. lld 14 cannot link to a hidden one. */
extern char gh_libc_input[] __asm__("_IO_2_1_stdin_");
GH_EXPORT void *gh_decoy_input __asm__("stdin") = gh_libc_input;

/* scripts/hide-symbol marks it as hidden after the link. glibc's loader heeds that, and musl's does not. */
GH_EXPORT void gh_decoy_start(void) __asm__("__libc_start_main");
void gh_decoy_start(void) {
    __builtin_trap();
}

#endif
