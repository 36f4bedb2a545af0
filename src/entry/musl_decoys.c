/* musl's loader cannot load the build for glibc, and would end a program that inherits it in LD_PRELOAD. But
 * it passes over a file that defines these two names, which it takes for a second libc.
 *
 * They have a version that is no default and that nobody asks for, so linkers and glibc never use them. musl
 * would not either, so scripts/hide-versions-from-musl gives it a table of versions that says nothing. */
#include "base/libc.h"

#ifdef __GLIBC__

/* It has the value of libc's, since a debugger may pick either. */
extern char gh_libc_input[] __asm__("_IO_2_1_stdin_");
GH_EXPORT void *const gh_decoy_input = gh_libc_input;
GH_EXPORT const char gh_decoy_start = 0;
__asm__(".symver gh_decoy_input, stdin@GLASSHEAP_DECOY");
__asm__(".symver gh_decoy_start, __libc_start_main@GLASSHEAP_DECOY");

#endif
