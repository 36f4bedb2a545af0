#ifndef GH_ENTRY_SANDBOX_H
#define GH_ENTRY_SANDBOX_H

#include "base/compiler.h"

/* Whether this process has asked libc for a seccomp filter. It may then forbid even what the loader did. */
bool gh_sandbox_has_filter(void);

#endif
