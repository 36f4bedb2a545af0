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

void __glassheap_count_call(uintptr_t address, size_t bytes, uint64_t key, const char *function,
                            uintptr_t stack_pointer, uintptr_t frame_pointer) {
    gh_fields_count(&(struct gh_access){address, bytes, key, key >> GH_KEY_ROLE_SHIFT & 1, function,
                                        stack_pointer, &frame_pointer});
}

/* The state of the code that called a hook. Its stack goes on right after this. */
struct gh_hook_frame {
    uintptr_t registers[GH_SAVED_REGISTER_COUNT];
    uintptr_t pc;
};

__attribute__((used)) void gh_count_with_frame(uintptr_t address, size_t bytes, int is_write,
                                               const struct gh_hook_frame *frame);
void gh_count_with_frame(uintptr_t address, size_t bytes, int is_write, const struct gh_hook_frame *frame) {
    gh_mark_range(address, bytes);
    gh_fields_count(&(struct gh_access){address, bytes, frame->pc, is_write != 0, NULL,
                                        (uintptr_t)(frame + 1), frame->registers});
}

/* Builds a struct gh_hook_frame on the stack. The callee preserves those registers, so none is restored. */
__asm__(".pushsection .text\n"
        ".globl __glassheap_count\n"
        ".type __glassheap_count, %function\n"
        ".p2align 4\n"
        "__glassheap_count:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "endbr64\n"
        "sub $56, %rsp\n"
        ".cfi_adjust_cfa_offset 56\n"
        "mov %rbp, 8(%rsp)\n mov %rbx, 16(%rsp)\n mov %r12, 24(%rsp)\n"
        "mov %r13, 32(%rsp)\n mov %r14, 40(%rsp)\n mov %r15, 48(%rsp)\n"
        "lea 8(%rsp), %rcx\n"
        "call gh_count_with_frame\n"
        "add $56, %rsp\n"
        ".cfi_adjust_cfa_offset -56\n"
#else
        "hint #34\n" /* bti c */
        "stp x29, x19, [sp, #-96]!\n"
        ".cfi_adjust_cfa_offset 96\n"
        "stp x20, x21, [sp, #16]\n stp x22, x23, [sp, #32]\n stp x24, x25, [sp, #48]\n"
        "stp x26, x27, [sp, #64]\n stp x28, x30, [sp, #80]\n"
        ".cfi_offset 30, -8\n"
        "mov x3, sp\n"
        "bl gh_count_with_frame\n"
        "ldr x30, [sp, #88]\n"
        "add sp, sp, #96\n"
        ".cfi_restore 30\n"
        ".cfi_adjust_cfa_offset -96\n"
#endif
        "ret\n"
        ".cfi_endproc\n"
        ".size __glassheap_count, . - __glassheap_count\n"
        ".popsection");
