/* Random numbers for canaries, placement and sampling: SipHash-1-3 of a counter under a secret key, so that
 * values that leak tell nothing about the others. A stream belongs to one thread, or to a lock. */
#ifndef GH_BASE_RANDOM_H
#define GH_BASE_RANDOM_H

#include "base/compiler.h"

struct gh_random {
    uint64_t key[2];
    uint64_t counter;
};

/* Takes a key from the kernel. For start-up and fork handlers only: it calls getrandom. */
void gh_random_seed(struct gh_random *random);
/* Starts an independent stream, without a system call. */
void gh_random_split(struct gh_random *parent, struct gh_random *child);
uint64_t gh_random_next(struct gh_random *random);
/* A draw from the exponential distribution with mean 1. */
double gh_random_exponential(struct gh_random *random);

#endif
