/* Reports of misuse. Each fills the record of inspect/misuse_record.h, prints it and tells the recorder. None
 * allocates or takes a heap lock, and one thread reports at a time. */
#ifndef GH_ENTRY_MISUSE_H
#define GH_ENTRY_MISUSE_H

#include "heap/heap.h"
#include "inspect/misuse_record.h"
#include "profile/machine.h"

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
_Noreturn void gh_report_freed_use(struct gh_call call, const struct gh_block *block);
_Noreturn void gh_report_wrong_size(struct gh_call call, const struct gh_block *block, size_t size_bytes);
_Noreturn void gh_report_wrong_alignment(struct gh_call call, const struct gh_block *block, size_t alignment);
_Noreturn void gh_report_wrong_family(struct gh_call call, const struct gh_block *block);
/* For a request that fails where NULL is no answer. */
_Noreturn void gh_report_refusal(struct gh_call call, size_t size_bytes, const char *cause,
                                 const char *why_fatal);

/* From a signal handler, for what gh_heap_explain_fault gave. The same fault twice is reported once. */
void gh_report_access(struct gh_registers at, enum gh_misuse_access how, uintptr_t address,
                      const struct gh_block *block);
/* For an access that a watchpoint saw. The registers lead to a copy of the stack. */
_Noreturn void gh_report_earlier_access(struct gh_registers at, uint32_t thread, enum gh_misuse_access how,
                                        uintptr_t address, const struct gh_block *block);

void gh_misuse_restart_in_child(void);

/* The text of a complete record, to the log; and a call to the recorders. */
void gh_misuse_tell(const struct gh_misuse_record *record);

#endif
