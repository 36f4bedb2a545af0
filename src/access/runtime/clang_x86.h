/* The check that hooks.c inlines under clang.
 *
 * The address is a memory operand. As a value, it would be computed ahead of each loop and then spilled.
 * `lea` ignores a segment, so the program must be compiled with -mno-tls-direct-seg-refs. */
#ifndef GH_ACCESS_RUNTIME_CLANG_X86_H
#define GH_ACCESS_RUNTIME_CLANG_X86_H

#include "shadow.h"

// clang-format off
#define LABEL ".Lglassheap%="
#define MARK(bytes, address) \
    "lea -128(%%rsp), %%rsp\n push " address "\n call __glassheap_mark" #bytes "_pushed"

#define CHECK_REGISTER(bytes, limit, address, low) \
    "mov " address ", %[line]\n" \
    GH_X86_CHECK_WIDE("%[line]", low, #limit, LABEL) GH_X86_RARELY(MARK(bytes, address), LABEL)

/* An operand that is a bare register needs no `lea`, and only the assembler can tell that it is. */
#define IF_BARE(names, address, low, bytes, limit) \
    ".irp r," names "\n .ifc \"%[at]\",\"(" address ")\"\n" \
    CHECK_REGISTER(bytes, limit, address, low) ".endif\n .endr\n"

#define CHECK_WIDE(bytes, limit) \
    __asm__ volatile(IF_BARE("a,b,c,d", "%%r\\r\\()x", "%%\\r\\()l", bytes, limit) \
                     IF_BARE("si,di,bp", "%%r\\r", "%%\\r\\()l", bytes, limit) \
                     IF_BARE("8,9,10,11,12,13,14,15", "%%r\\r", "%%r\\r\\()b", bytes, limit) \
                     ".ifndef " LABEL "_done\n lea %[at], %[copy]\n" \
                     CHECK_REGISTER(bytes, limit, "%[copy]", "%b[copy]") ".endif" \
                     : [line] "=&r"(line), [copy] "=r"(copy) : [at] "m"(*(const char *)address))

static inline __attribute__((always_inline)) void gh_check_byte(uintptr_t address) {
    uintptr_t line;
    __asm__ volatile("lea %[at], %[line]\n"
                     GH_X86_CHECK_BYTE("%[line]", "%k[line]", LABEL)
                     GH_X86_RARELY("shl $6, %[line]\n" MARK(1, "%[line]"), LABEL)
                     : [line] "=r"(line) : [at] "m"(*(const char *)address));
}
// clang-format on

/* Marks an access whose size is a constant of at most a line. Gives 0, and does nothing, for any other. */
static inline __attribute__((always_inline)) int gh_mark_if_short(uintptr_t address, size_t bytes) {
    uintptr_t line, copy;
    if (!__builtin_constant_p(bytes) || bytes == 0 || bytes > 1 << GH_LINE_SHIFT)
        return 0;
    switch (bytes) {
    case 1:
        gh_check_byte(address);
        break;
    case 2:
        CHECK_WIDE(2, 0);
        break;
    case 4:
        CHECK_WIDE(4, 1);
        break;
    case 8:
        CHECK_WIDE(8, 2);
        break;
    case 16:
        CHECK_WIDE(16, 3);
        break;
    default:
        gh_check_byte(address);
        gh_check_byte(address + bytes - 1);
    }
    return 1;
}

#endif
