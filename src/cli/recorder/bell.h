/* The recorder's ear for the bell of profile/high.h. Every process on the machine that uses the same file of
 * the library rings the same bell, so a ring only means that it is worth looking. */
#ifndef GH_CLI_RECORDER_BELL_H
#define GH_CLI_RECORDER_BELL_H

#include "base/compiler.h"

struct gh_bell;

/* NULL if there is no library to listen to, or no thread to be had. */
struct gh_bell *gh_bell_open(const char *library);
void gh_bell_close(struct gh_bell *bell);
/* Readable after a ring. */
int gh_bell_descriptor(const struct gh_bell *bell);
/* Whether it has rung since the last call. */
bool gh_bell_take(struct gh_bell *bell);

#endif
