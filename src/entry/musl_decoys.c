/* musl's loader cannot load the build for glibc, and would end a program that inherits it in LD_PRELOAD. But
 * it passes over a file that defines these two names, which it takes for a second libc.
 *
 * scripts/hide-symbols marks them as hidden after the link. glibc's loader heeds that, and musl's does not.
 * They have the types of libc's, for a linker that takes them for the real ones. */
#include "base/libc.h"

#ifdef __GLIBC__

GH_EXPORT void *gh_decoy_stream __asm__("stdin");

GH_EXPORT void gh_decoy_start(void) __asm__("__libc_start_main");
void gh_decoy_start(void) {
    __builtin_trap();
}

#endif
