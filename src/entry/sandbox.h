/* For `run`'s path with $PLATFORM in it, the loader of each later program calls readlink, which a seccomp
 * filter may kill it for. Slashes in the variable's place lead to the library too. */
#ifndef GH_ENTRY_SANDBOX_H
#define GH_ENTRY_SANDBOX_H

#include "base/compiler.h"

/* Whether this process has installed such a filter. */
bool gh_sandbox_kills_on_readlink(void);
/* Whether a list of preloads has that path. */
bool gh_preload_varies(const char *list);
void gh_make_preload_plain(char *list);

#endif
