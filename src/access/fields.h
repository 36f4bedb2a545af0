/* Counts of reads and writes by instruction, group and offset, from which the CLI works out fields.
 *
 * Looking at an access (which block, which offset) costs ten times as much as counting it. So every access is
 * counted, and these are looked at:
 *
 *   - all, at the start of the run and during a burst. The thread's mask is 0 then, and hides its slots
 *   - otherwise an instruction's first ones, and then one after each random gap. The gaps grow with its count
 *
 * A gap is counted down in a slot of the thread's own (runtime/slots.h), and the access that ends it stands
 * for all of it. Invariant: an instruction's accesses are the sum of its counters, plus `gap - left` of its
 * slot in each thread. Every change to a slot is one machine instruction that keeps this sum.
 *
 * Hooks come here from any thread and from signal handlers, so no table has a lock. An entry is filled first
 * and then entered in its index; one that loses that race stays behind with no counts. */
#ifndef GH_ACCESS_FIELDS_H
#define GH_ACCESS_FIELDS_H

#include "access/layout.h"

/* An access, and the code that makes it. */
struct gh_access {
    uintptr_t address;
    size_t bytes;
    uint64_t key;
    bool is_write;
    const char *function;    /* the wrapper's name, or NULL for a hook */
    uintptr_t stack_pointer; /* as it is after the call */
};

/* Once. False if there is no address space for the tables. */
bool gh_fields_start(void);
/* For each new block. `caller` is the return address of the allocating function. */
void gh_fields_note_block(uintptr_t block, size_t size_bytes, const void *caller);
void gh_fields_count(const struct gh_access *access);
/* In a forked child: forgets the counts, and keeps the groups of the blocks that it inherits. */
void gh_fields_reset(void);

#endif
