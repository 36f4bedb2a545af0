/* Reports of misuse. Each names the fault, the address and the size, shows the stack of the call and, for a
 * sampled block, that of its allocation, and aborts. None allocates or takes a heap lock. */
#ifndef GH_ENTRY_MISUSE_H
#define GH_ENTRY_MISUSE_H

#include "heap/heap.h"
#include "inspect/misuse_record.h"

extern GH_HIDDEN struct gh_misuse_record gh_misuse_record;

/* The exported function that the program called, and its return address. */
struct gh_call {
    const char *name;
    const void *caller;
};

#define GH_CALL(name) ((struct gh_call){(name), __builtin_return_address(0)})

/* `verb` is "free" or "realloc". */
_Noreturn void gh_report_fault(struct gh_call call, const char *verb, enum gh_fault fault, uintptr_t address,
                               const struct gh_block *block);
_Noreturn void gh_report_wrong_size(struct gh_call call, const struct gh_block *block, size_t size_bytes);
_Noreturn void gh_report_wrong_alignment(struct gh_call call, const struct gh_block *block, size_t alignment);
_Noreturn void gh_report_wrong_family(struct gh_call call, const struct gh_block *block);
/* For a request that fails where NULL is no answer. */
_Noreturn void gh_report_refusal(struct gh_call call, size_t size_bytes, const char *cause,
                                 const char *why_fatal);

#endif
