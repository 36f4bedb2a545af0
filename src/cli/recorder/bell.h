/* The recorder's side of base/bell_words.h: one thread hears the rings, and another keeps the post.
 *
 * Anyone on the machine can ring, so a ring only means that it is worth looking. A bell that could not be set
 * up is deaf: its functions do nothing, and calls are found by polling. */
#ifndef GH_CLI_RECORDER_BELL_H
#define GH_CLI_RECORDER_BELL_H

#include "base/bell_words.h"

struct gh_bell;

/* Takes a channel that no other recorder has. `library` may be NULL. The post is left while the calling
 * thread is stuck. */
struct gh_bell *gh_bell_open(const char *library);
/* Returns once a process would find the post kept. */
void gh_bell_await_post(const struct gh_bell *bell);
/* Sends its threads and every caller away, without waiting for that. A thread that was just about to go to
 * sleep stays until the bell is closed or the process ends. */
void gh_bell_leave(struct gh_bell *bell);
void gh_bell_close(struct gh_bell *bell);

uint64_t gh_bell_token(const struct gh_bell *bell);
/* Readable after a ring; -1 if it is deaf. */
int gh_bell_descriptor(const struct gh_bell *bell);
/* Whether it has rung since the last call. */
bool gh_bell_take(struct gh_bell *bell);
bool gh_bell_has_sleeper(const struct gh_bell *bell, enum gh_bell_word word);
/* Gives how many it woke. */
uint64_t gh_bell_wake(const struct gh_bell *bell, enum gh_bell_word word);

#endif
