/* Where the collector's bytes come from: the memory of this process or another, and the facts about it.
 * A core file is one more `read` and one more set of facts. Every read may fail, and none faults. */
#ifndef GH_INSPECT_SOURCE_H
#define GH_INSPECT_SOURCE_H

#include "inspect/root.h"

/* One stretch of the target's memory, and where its copy goes. */
struct gh_piece {
    uintptr_t address;
    void *copy;
    size_t bytes;
};

struct gh_facts;

struct gh_source {
    /* Copies the pieces in order. Gives how many were copied whole, or a negated error if none was. */
    long (*read)(const struct gh_source *source, const struct gh_piece *pieces, size_t count);
    /* Opens a file of /proc/PID for reading, or with a name that starts with a slash, one of the reader's
     * own. Gives a descriptor, or a negated error. Only the facts of /proc need it. */
    int (*open)(const struct gh_source *source, const char *name);
    /* An address in a thread's control block, which glibc keeps at the top of its stack; or 0. */
    uintptr_t (*thread_block)(const struct gh_source *source, int thread);
    const struct gh_facts *facts; /* NULL for those of /proc */
    void *context;                /* the functions' own */
    int pid;
    int task; /* the thread to read through: the first one, unless that has ended */
    bool is_self;
    bool is_core;   /* it never changes, so a read that fails is of bytes that it lacks */
    bool is_direct; /* reads are plain copies: the one kind that faults on a bad address */
};

void gh_source_of_process(struct gh_source *source, int pid);
void gh_source_of_self(struct gh_source *source);
/* This process without a system call, and so without files. */
void gh_source_of_own_memory(struct gh_source *source);

bool gh_source_read(const struct gh_source *source, uintptr_t address, void *copy, size_t bytes);
/* Many pieces with few system calls. One that cannot be read is zeroed. Gives how many those were. */
size_t gh_source_gather(const struct gh_source *source, const struct gh_piece *pieces, size_t count);

#endif
