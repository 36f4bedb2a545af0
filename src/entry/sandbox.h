/* For `run`'s path with $PLATFORM in it, the loader of each later program calls readlink, which a seccomp
 * filter may kill it for. A name of the same length can take the variable's place. */
#ifndef GH_ENTRY_SANDBOX_H
#define GH_ENTRY_SANDBOX_H

#include "base/compiler.h"

/* Whether this process has installed such a filter. */
bool gh_sandbox_kills_on_readlink(void);
/* The entry of LD_PRELOAD if it has that path, or else NULL. */
char *const *gh_varying_preload(char *const environment[]);
void gh_make_preload_plain(char *list);

#endif
