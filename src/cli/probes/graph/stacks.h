/* Where each thread's stack lies, and which part of it is dead.
 *
 * What a returned function left behind is no root: it would hide the very block that the function lost. But
 * the stack pointer alone does not tell what is dead, since a stack may lie within a stack. So all of it is
 * read, and a part is dropped later, once it is known to be dead. */
#ifndef GH_CLI_PROBES_GRAPH_STACKS_H
#define GH_CLI_PROBES_GRAPH_STACKS_H

#include "cli/probes/still/still.h"

enum { GH_THREAD_BLOCK_BYTES = 2560 }; /* glibc's record of a thread is no longer */

struct gh_thread_stack {
    struct gh_range range;
    uint64_t live_start;                 /* the stack pointer, less the red zone */
    const struct gh_core_thread *thread; /* NULL if that has ended */
    /* The part below `live_start` is a root after all: a suspended context may lie there, or the thread is
     * one that a fork left behind. */
    bool is_in_doubt;
    uint64_t *words; /* the innermost of the live ones, from the stack pointer */
    size_t word_count;
};

/* By rising address, and apart. */
struct gh_stacks {
    struct gh_thread_stack *items;
    size_t count, capacity;
    const struct gh_mappings *mappings;
    uint64_t pointer_guard; /* with which glibc mangles a jmp_buf */
    uint64_t *records;      /* what may be glibc's records of threads */
    size_t record_count, record_capacity;
};

/* Those of the living threads. */
void gh_stacks_find(struct gh_stacks *stacks, struct gh_still *still, int pid);
/* Those of the threads whose records were noticed, and which have ended. */
void gh_stacks_add_ended(struct gh_stacks *stacks, struct gh_still *still, bool is_forked);
/* libc keeps nothing in the red zone or in a vector register across a system call, and its callers cannot.
 * What is there is left from earlier calls, such as the samples that a free has moved. */
bool gh_is_in_call_of_libc(const struct gh_still *still, const struct gh_core_thread *thread);
/* The first that ends after the address, or NULL. */
struct gh_thread_stack *gh_stack_from(const struct gh_stacks *stacks, uint64_t address);
/* Looks for contexts that were saved below a stack pointer. Fewer words than a jmp_buf has hold none. */
enum { GH_CONTEXT_WORDS = 25 };
void gh_stacks_notice_contexts(struct gh_stacks *stacks, uint64_t address, const uint64_t *words,
                               size_t count);
void gh_stacks_notice_records(struct gh_stacks *stacks, uint64_t address, const uint64_t *words,
                              size_t count);
void gh_stacks_free(struct gh_stacks *stacks);

#endif
