/* Why a frame has no name, and what would supply one. */
#ifndef GH_CLI_SYMBOLS_MISSING_H
#define GH_CLI_SYMBOLS_MISSING_H

#include "cli/symbols/symbols.h"

/* Whole sentences, to free. They hold the target's own bytes. */
char *gh_why_unnamed(const struct gh_frame *frame, bool is_recorded);

/* Or the loader. */
bool gh_is_libc(const char *path);
/* Those and the like, whose frames are on every stack and name no site. */
bool gh_is_runtime_module(const char *path);

#endif
