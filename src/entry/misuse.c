#include "entry/misuse.h"

#include "base/print.h"
#include "base/sys.h"
#include "profile/profile.h"

#include <stdlib.h>

enum { MAX_FRAMES = 32, DESCRIPTION_BYTES = 48 };

struct gh_misuse_record gh_misuse_record;

static void print_frames(struct gh_printer *printer, const uintptr_t *frames, size_t count) {
    for (size_t i = 0; i < count; i++) {
        gh_print(printer, "  #%zu ", i + 1);
        gh_profile_print_frame(printer, frames[i]);
        gh_print(printer, "\n");
    }
}

/* `block` is NULL if there is none to say more about. */
GH_PRINTF(4, 5)
_Noreturn static void report(struct gh_call call, const struct gh_block *block, const char *advice,
                             const char *format, ...) {
    struct gh_printer printer;
    gh_printer_to_log(&printer);
    va_list arguments;
    va_start(arguments, format);
    gh_print(&printer, "glassheap: ");
    gh_vprint(&printer, format, arguments);
    va_end(arguments);
    gh_print(&printer, " in thread %ld\n  #0 %s\n", GH_SYSCALL(SYS_gettid), call.name);
    /* The first line is out even if the program's stack is beyond unwinding. */
    gh_flush(&printer);

    uintptr_t frames[MAX_FRAMES];
    print_frames(&printer, frames, gh_unwind(frames, MAX_FRAMES, call.caller));
    size_t count =
        block && block->sampled ? gh_profile_stack_of((void *)block->address, frames, MAX_FRAMES) : 0;
    if (count) {
        gh_print(&printer, "The block was allocated at:\n");
        print_frames(&printer, frames, count);
    }
    gh_print(&printer, "%s\n", advice);
    if (!count && block && block->family)
        gh_print(&printer,
                 "Run with GLASSHEAP_OPTIONS=sample_bytes=1 to see where the block was allocated.\n");
    gh_printer_close(&printer);
    abort();
}

/* A freed slot no longer has a requested size. */
static const char *describe(const struct gh_block *block, char text[DESCRIPTION_BYTES]) {
    if (block->family || block->size_bytes)
        gh_format(text, DESCRIPTION_BYTES, "a %zu-byte block", block->size_bytes);
    else
        gh_format(text, DESCRIPTION_BYTES, "a %zu-byte slot", block->room_bytes);
    return text;
}

void gh_report_fault(struct gh_call call, const char *verb, enum gh_fault fault, uintptr_t address,
                     const struct gh_block *block) {
    char text[DESCRIPTION_BYTES];
    const char *what = describe(block, text);
    void *start = (void *)block->address;
    switch (fault) {
    case GH_FAULT_FREED:
        if (verb[0] == 'f')
            report(call, NULL, "The block had been freed already.", "double free of %p (%s)", start, what);
        report(call, NULL, "The block had been freed already, so this is a double free.",
               "invalid %s of %p (%s that is free)", verb, start, what);
    case GH_FAULT_INTERIOR:
        report(call, block, "Only the address that an allocation gave can be passed back.",
               "invalid %s of %p (%zu bytes into %s at %p)", verb, (void *)address, address - block->address,
               what, start);
    case GH_FAULT_OVERFLOW:
        report(call, block, "Something wrote past the end of the block, and changed its canary.",
               "heap overflow past the end of %p (%s)", start, what);
    case GH_FAULT_WRITE_AFTER_FREE:
        report(call, NULL, "Something wrote to the block after it was freed; this call only found out.",
               "write after free to %p (%s)", start, what);
    default:
        report(call, NULL, "It is on a stack, in a global, from another allocator, or long freed.",
               "invalid %s of %p (not a block of this heap)", verb, (void *)address);
    }
}

void gh_report_wrong_size(struct gh_call call, const struct gh_block *block, size_t size_bytes) {
    report(call, block,
           "Often a base class lacks a virtual destructor. delete_size_mismatch=0 turns this check off.",
           "wrong size %zu in a sized delete of %p (a %zu-byte block)", size_bytes, (void *)block->address,
           block->size_bytes);
}

void gh_report_wrong_alignment(struct gh_call call, const struct gh_block *block, size_t alignment) {
    report(call, block, "The block is not aligned like that. dealloc_align_mismatch=0 turns this check off.",
           "wrong alignment %zu in an aligned delete of %p (a %zu-byte block)", alignment,
           (void *)block->address, block->size_bytes);
}

void gh_report_wrong_family(struct gh_call call, const struct gh_block *block) {
    static const char *const allocators[] = {[GH_FAMILY_MALLOC] = "malloc",
                                             [GH_FAMILY_NEW] = "operator new",
                                             [GH_FAMILY_NEW_ARRAY] = "operator new[]"};
    report(call, block, "Pair malloc with free, new with delete, and new[] with delete[].",
           "mismatched %s of %p (a %zu-byte block from %s)", call.name, (void *)block->address,
           block->size_bytes, allocators[block->family]);
}

void gh_report_refusal(struct gh_call call, size_t size_bytes, const char *cause, const char *why_fatal) {
    report(call, NULL, why_fatal, "%s: cannot allocate %zu bytes", cause, size_bytes);
}
