/* What the unwinder needs to know about the processor and the kernel's signal frames. */
#ifndef GH_PROFILE_MACHINE_H
#define GH_PROFILE_MACHINE_H

#include "base/compiler.h"

#include <signal.h>
#include <ucontext.h>

/* `pc` is a return address, or an exact address plus 1. `link` is AArch64's link register, or 0 if unknown.
 */
struct gh_registers {
    uintptr_t pc, sp, fp, link;
};

#if defined(__x86_64__)

enum { GH_DWARF_FP = 6, GH_DWARF_SP = 7, GH_HAS_LINK_REGISTER = 0 };

/* Offsets from the stack pointer, once a handler has returned. */
#define GH_SIGNAL_PC_OFFSET offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])
#define GH_SIGNAL_SP_OFFSET offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])
#define GH_SIGNAL_FP_OFFSET offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP])
#define GH_SIGNAL_LINK_OFFSET 0

/* `mov $15, %rax` and the first byte of `syscall`. */
#define GH_SIGRETURN_CODE 0x0f0000000fc0c748U

GH_INLINE struct gh_registers gh_capture_registers(void) {
    struct gh_registers registers = {0};
    __asm__ volatile("mov %%rbp, %0\n mov %%rsp, %1\n lea 0(%%rip), %2"
                     : "=a"(registers.fp), "=c"(registers.sp), "=d"(registers.pc));
    return registers;
}

GH_INLINE uintptr_t gh_strip_signature(uintptr_t address) {
    return address;
}

#else

enum { GH_DWARF_FP = 29, GH_DWARF_SP = 31, GH_HAS_LINK_REGISTER = 1 };

#define GH_SIGNAL_PC_OFFSET (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.pc))
#define GH_SIGNAL_SP_OFFSET (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.sp))
#define GH_SIGNAL_FP_OFFSET (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs[29]))
#define GH_SIGNAL_LINK_OFFSET (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs[30]))

/* `mov x8, #139` and `svc #0`. */
#define GH_SIGRETURN_CODE 0xd4000001d2801168U

GH_INLINE struct gh_registers gh_capture_registers(void) {
    struct gh_registers registers;
    __asm__ volatile("stp x29, x30, [%0, #16]\n mov x16, sp\n adr x17, .\n stp x17, x16, [%0]"
                     :
                     : "r"(&registers)
                     : "x16", "x17", "memory");
    return registers;
}

/* Removes a pointer authentication code. `hint #7` is xpaclri, which older processors ignore. */
GH_INLINE uintptr_t gh_strip_signature(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

#endif

#endif
