/* The heap profile: which code allocated the sampled blocks.
 *
 * The heap picks the blocks, and src/entry reports them here, never under a heap lock. Nothing here calls
 * malloc or changes errno, and nothing is mapped before the first sample. `caller` is always the return
 * address of the exported function that the program called: a stack starts there, without our own frames. */
#ifndef GH_PROFILE_PROFILE_H
#define GH_PROFILE_PROFILE_H

#include "base/print.h"
#include "profile/layout.h"
#include "profile/machine.h"

/* Once, after the options are loaded. Safe before libc is initialised. */
void gh_profile_start(void);

/* `charged_bytes` is what the block counted towards the gap between samples, which sets its weight. */
void gh_profile_record(void *block, size_t size_bytes, size_t charged_bytes, const void *caller);
/* Before a sampled block is freed, moved or resized. A block that is not recorded is ignored. */
void gh_profile_forget(void *block);

/* The site of the calling thread's stack, for memory that is not a block. It waits only briefly for a lock.
 * It gives 0, the site without frames, if that is not enough, if the depot is full, or inside the profiler.
 */
uint32_t gh_profile_site(const void *caller);

/* The same for the stack that those registers lead to. Unless `is_now`, that is a copy from an earlier
 * moment. */
uint32_t gh_profile_site_at(struct gh_registers at, bool is_now);
/* The site of a sampled block, or 0. */
uint32_t gh_profile_site_of(const void *block);

/* These two give return addresses, innermost first, and how many there are. Neither takes a lock or maps
 * anything. */
size_t gh_unwind_from(struct gh_registers at, uintptr_t *frames, size_t capacity);
/* With a NULL `caller` it starts at the function that calls it. */
size_t gh_unwind(uintptr_t *frames, size_t capacity, const void *caller);

/* "/usr/bin/server+0x1a2b4", as addr2line takes it, or the bare address outside any module. A Python frame is
 * "load (/srv/app.py:12)". */
void gh_profile_print_frame(struct gh_printer *printer, uintptr_t address);

/* "/usr/bin/server 5d41402a", for the file that holds a return address. False if there is none, or it has no
 * build id. */
bool gh_profile_print_build_id(struct gh_printer *printer, const char *prefix, uintptr_t address);

/* Under the option `cold`, asked before each sampled block is allocated. On true, the heap gives the block
 * pages of its own with an unused page after them, and gh_profile_isolate follows gh_profile_record with the
 * same `chance`. gh_profile_forget undoes it. */
bool gh_profile_wants_isolation(size_t charged_bytes, const void *caller, double *chance);
void gh_profile_isolate(void *block, size_t size_bytes, double chance);

/* After fork: the samples so far become inherited ones. */
void gh_profile_restart_in_child(void);

/* Around fork, while gh_holds_all_locks is false. The profiler's locks come before the heap's. */
void gh_profile_lock_all(void);
void gh_profile_unlock_all(void);

#endif
