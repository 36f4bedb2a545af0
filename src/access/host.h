/* This library's way to the allocator. entry/host.h lists the functions that it may call there. */
#ifndef GH_ACCESS_HOST_H
#define GH_ACCESS_HOST_H

#include "entry/host.h"

/* NULL until gh_meet_host has succeeded. */
extern GH_HIDDEN const struct gh_host *gh_host;

/* False, after a message, if the process has an allocator of another version. It reads no options. */
bool gh_meet_host(void (*print_report)(void));
/* Starts the allocator, and takes its options over into this library's `gh_options`. */
void gh_start_host(void);

#endif
