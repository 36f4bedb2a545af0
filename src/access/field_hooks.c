#include "access/field_hooks.h"

#include "access/entry.h"
#include "access/field_modules.h"
#include "access/runtime/library.h"
#include "base/print.h"

void gh_count_fields_of_module(const void *inside) {
    static bool was_started;
    if (!was_started && gh_fields_start())
        gh_note_allocations();
    else if (!was_started)
        gh_warn("there is no address space for the field counts, so only the working set is measured; lift "
                "`ulimit -v`");
    was_started = true;
    if (gh_access_books.counts_fields)
        gh_fields_add_module(inside);
}

void __glassheap_count(uintptr_t address, size_t bytes, int is_write) {
    gh_mark_range(address, bytes);
    gh_fields_count(&(struct gh_access){address, bytes, GH_RETURN_ADDRESS, is_write != 0, NULL,
                                        (uintptr_t)__builtin_dwarf_cfa()});
}

void __glassheap_count_call(uintptr_t address, size_t bytes, uint64_t key, const char *function,
                            uintptr_t stack_pointer) {
    gh_fields_count(
        &(struct gh_access){address, bytes, key, key >> GH_KEY_ROLE_SHIFT & 1, function, stack_pointer});
}
