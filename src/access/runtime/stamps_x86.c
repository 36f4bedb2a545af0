/* The rare path of stamp_x86.h. Each function changes only the flags, and returns past the address and the
 * red zone that its caller has stepped over. */

#define ENTRY(bytes)                                                                \
    ".globl __glassheap_stamp" #bytes "\n .hidden __glassheap_stamp" #bytes "\n"    \
    ".type __glassheap_stamp" #bytes ", @function\n __glassheap_stamp" #bytes ":\n" \
    "push %rsi\n mov $" #bytes ", %esi\n jmp .Lstamp\n"                             \
    ".size __glassheap_stamp" #bytes ", . - __glassheap_stamp" #bytes "\n"

// clang-format off
__asm__(".pushsection .text\n"
        ENTRY(1) ENTRY(2) ENTRY(4) ENTRY(16) ENTRY(8)
        ".Lstamp:\n"
        "push %rdi\n mov 24(%rsp), %rdi\n"
        "push %rax\n push %rcx\n push %rdx\n push %r8\n push %r9\n push %r10\n push %r11\n"
        "call *__glassheap_stamp@GOTPCREL(%rip)\n"
        "pop %r11\n pop %r10\n pop %r9\n pop %r8\n pop %rdx\n pop %rcx\n pop %rax\n"
        "pop %rdi\n pop %rsi\n ret $136\n"
        ".popsection");
// clang-format on
