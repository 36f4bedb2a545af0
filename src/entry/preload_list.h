/* Changes the value of LD_PRELOAD in place. Nothing here calls libc, so it works before relocation. */
#ifndef GH_ENTRY_PRELOAD_LIST_H
#define GH_ENTRY_PRELOAD_LIST_H

#include "base/compiler.h"

/* The length of `start` if the text begins with it, else 0. */
size_t gh_match_start(const char *text, const char *start);

/* Takes out every library of ours. Gives whether any was there. */
bool gh_remove_from_preloads(char *list);

#endif
