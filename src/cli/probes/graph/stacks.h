/* Where each thread's stack lies, and which part of it is dead.
 *
 * What a returned function left behind is no root: it would hide the very block that the function lost. */
#ifndef GH_CLI_PROBES_GRAPH_STACKS_H
#define GH_CLI_PROBES_GRAPH_STACKS_H

#include "cli/probes/still/still.h"

enum { GH_THREAD_BLOCK_BYTES = 2560 }; /* glibc's record of a thread is no longer */

struct gh_thread_stack {
    struct gh_range range;
    uint64_t live_start;                 /* the stack pointer, less the red zone */
    const struct gh_core_thread *thread; /* NULL if that has ended */
    /* The part below `live_start` is a root after all: the thread may be on a stack within its stack, or it
     * is one that a fork left behind. */
    bool is_in_doubt;
    uint64_t *words; /* the innermost of the live ones, from the stack pointer */
    size_t word_count;
};

/* By rising address, and apart. */
struct gh_stacks {
    struct gh_thread_stack *items;
    size_t count, capacity;
};

void gh_stacks_find(struct gh_stacks *stacks, struct gh_still *still, int pid, bool is_forked);
/* The first that ends after the address, or NULL. */
struct gh_thread_stack *gh_stack_from(const struct gh_stacks *stacks, uint64_t address);
/* Looks in the words of a root for the bounds of a coroutine's or a handler's stack. */
void gh_stacks_notice(struct gh_stacks *stacks, const uint64_t *words, size_t count);
void gh_stacks_free(struct gh_stacks *stacks);

#endif
