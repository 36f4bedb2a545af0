/* Counts of reads and writes by instruction, group and offset, from which the CLI works out fields.
 *
 * Hooks come here from any thread and from signal handlers, so no table has a lock. An entry is filled first
 * and then entered in its index; one that loses that race stays behind with no counts. */
#ifndef GH_ACCESS_FIELDS_H
#define GH_ACCESS_FIELDS_H

#include "access/layout.h"

/* The registers that a call preserves, in the order in which __glassheap_count saves them. */
#ifdef __x86_64__
#define GH_SAVED_REGISTERS {6, 3, 12, 13, 14, 15}
enum { GH_SAVED_REGISTER_COUNT = 6 };
#else
#define GH_SAVED_REGISTERS {29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28}
enum { GH_SAVED_REGISTER_COUNT = 11 };
#endif

/* The state of the code that called a hook. Its stack goes on right after this. */
struct gh_hook_frame {
    uintptr_t registers[GH_SAVED_REGISTER_COUNT]; /* the frame pointer first */
    uintptr_t pc;
};

/* Once. False if there is no address space for the tables. */
bool gh_fields_start(void);
/* From a module's constructor, which the loader runs one at a time. */
void gh_fields_add_module(const void *inside);
/* For each new block. `caller` is the return address of the allocating function. */
void gh_fields_note_block(uintptr_t block, size_t size_bytes, const void *caller);
/* `frame` is NULL when the registers are not known. */
void gh_fields_count(uintptr_t address, size_t bytes, bool is_write, uintptr_t pc,
                     const struct gh_hook_frame *frame);
/* In a forked child: forgets the counts, and keeps the groups of the blocks that it inherits. */
void gh_fields_reset(void);

#endif
