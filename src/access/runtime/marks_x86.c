/* The rare path of gate_x86.h. It is built without vector registers, and saves the others that it uses,
 * except that clang leaves the argument's to the caller. */
#include "shadow.h"

static inline __attribute__((always_inline)) void mark(uintptr_t address, size_t bytes) {
    if (__builtin_expect(address % (1 << GH_LINE_SHIFT) + bytes > 1 << GH_LINE_SHIFT, 0))
        gh_mark_straddle(address >> GH_LINE_SHIFT);
    else
        gh_mark_line(address >> GH_LINE_SHIFT);
}

#define MARKS(bytes)                                                                                     \
    __attribute__((visibility("hidden"), no_caller_saved_registers, used)) void __glassheap_mark##bytes( \
        uintptr_t address) {                                                                             \
        mark(address, bytes);                                                                            \
    }                                                                                                    \
    MARKS_PUSHED("__glassheap_mark" #bytes)

/* For a caller that has stepped over its 128 bytes of red zone and pushed the address. It drops both. */
#define MARKS_PUSHED(mark)                                                            \
    __asm__(".pushsection .text\n .globl " mark "_pushed\n .hidden " mark "_pushed\n" \
            ".type " mark "_pushed, @function\n" mark "_pushed:\n"                    \
            "push %rdi\n mov 16(%rsp), %rdi\n call " mark "\n pop %rdi\n ret $136\n"  \
            ".size " mark "_pushed, . - " mark "_pushed\n .popsection");

MARKS(1)
MARKS(2)
MARKS(4)
MARKS(8)
MARKS(16)
